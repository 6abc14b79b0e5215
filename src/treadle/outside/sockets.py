"""Opens a socket by a deadline, and keeps hosts that come from data away from private addresses."""

import socket
import ssl
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from threading import Thread

from treadle.outside.model import Ending, Failure

NAT64 = ip_network("64:ff9b::/96")
# Not public, though `ipaddress` says so in some versions of Python. The last is Azure's service for its own machines.
ALSO_PRIVATE = (ip_network("192.0.0.0/24"), ip_network("fec0::/10"), ip_network("168.63.129.16/32"))


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        carried = IPv4Address(address.packed[-4:]) if address in NAT64 else address.ipv4_mapped or address.sixtofour
        address = carried or address
    special = address.is_multicast or address.is_reserved or any(address in network for network in ALSO_PRIVATE)
    return address.is_global and not special


def time_left(deadline: float) -> float:
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        raise TimeoutError
    return seconds


def connect(
    host: str, port: int, deadline: float, *, public_only: bool, tls: Callable[[], ssl.SSLContext] | None
) -> socket.socket:
    """Opens a socket. The name is looked up once, so the address that is checked is the one that is used."""
    context = tls() if tls else None
    try:
        addresses = _look_up(host, deadline)
        if public_only and not all(map(is_public, addresses)):
            raise Failure(
                Ending.REFUSED,
                "was not sent: its host comes from data or a redirect, and has a private address. "
                f"If that is meant, add `{host}` to `settings.allow_hosts`.",
            )
        opened = _first_to_answer(addresses, port, deadline)
        if context is None:
            return opened
        with opened:  # wrapping takes the connection over, so this closes it only after an error
            opened.settimeout(time_left(deadline))
            return context.wrap_socket(opened, server_hostname=host)
    except (OSError, UnicodeError) as error:
        raise Failure(Ending.NOT_DONE, f"could not connect: {describe(error)}.") from None


def describe(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"the certificate is not trusted ({error.verify_message}). "
            "For a private authority, set SSL_CERT_FILE to its certificate"
        )
    if isinstance(error, TimeoutError):
        return "the time ran out"
    if isinstance(error, socket.gaierror | UnicodeError):
        return "the host's name was not found"
    return getattr(error, "strerror", None) or "the connection was closed"


def _look_up(host: str, deadline: float) -> list[str]:
    with suppress(ValueError):
        return [str(ip_address(host))]
    found: Future[list[str]] = Future()

    def ask() -> None:
        try:
            found.set_result([str(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)])
        except (OSError, UnicodeError) as error:
            found.set_exception(error)

    Thread(target=ask, daemon=True).start()  # the system's resolver takes no time-out
    return found.result(time_left(deadline))


def _first_to_answer(addresses: list[str], port: int, deadline: float) -> socket.socket:
    """Connects to the first address that answers. Each gets a share of the time, so a dead one cannot use it all."""
    for index, address in enumerate(addresses[:-1]):
        with suppress(OSError):
            return _open(address, port, time_left(deadline) / (len(addresses) - index))
    return _open(addresses[-1], port, time_left(deadline))


def _open(address: str, port: int, seconds: float) -> socket.socket:
    opened = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        opened.settimeout(seconds)
        opened.connect((address, port))
    except OSError:
        opened.close()
        raise
    return opened
