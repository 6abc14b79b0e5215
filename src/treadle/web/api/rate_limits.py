"""How often each address may call without a token."""

from ipaddress import ip_address

BURST_SECONDS = 5  # so many seconds' worth of requests may come at once
LEAST_BURST = 10
MOST_ADDRESSES = 100_000


class RateLimiter:
    """Lets each address make one request in each `gap`, after a first burst."""

    def __init__(self) -> None:
        self._clear_at: dict[str, float] = {}  # when each address's requests so far will have been paid for

    def wait(self, address: str, gap: float, now: float) -> float:
        """Counts a request and returns 0, or returns the seconds until one is allowed."""
        sender = _sender(address)
        clear_at = max(self._clear_at.pop(sender, now), now)
        wait = max(0.0, clear_at + gap - now - max(BURST_SECONDS, LEAST_BURST * gap) - 1e-9)
        if len(self._clear_at) >= MOST_ADDRESSES:  # forgets the half that has been quiet for longest
            self._clear_at = dict(list(self._clear_at.items())[MOST_ADDRESSES // 2 :])
        self._clear_at[sender] = clear_at if wait else clear_at + gap
        return wait


def _sender(address: str) -> str:
    """Returns what an address is counted under: for IPv6 its /64, since one customer has all of that."""
    if ":" not in address:
        return address
    try:
        parsed = ip_address(address)
    except ValueError:
        return address
    return str(getattr(parsed, "ipv4_mapped", None) or parsed.packed[:8].hex())
