"""Checks that a webhook's body comes from someone who has the secret."""

import hmac
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping

from treadle.definition.model import Hmac
from treadle.errors import TreadleError

TOLERANCE = 300  # seconds, as in the libraries of Stripe, Slack and Standard Webhooks

_STANDARD = re.compile(r"(?<![^ ])v1,([^ ,]+)")


def is_signed(signature: Hmac, secret: str, headers: Mapping[str, str], body: bytes, now: float) -> bool:
    """`headers` has names in lower case, and values read as Latin-1."""
    header, *others = (headers.get(name.lower(), "") for name in signed_headers(signature))
    key, time, before = secret.encode(errors="surrogateescape"), None, ""
    match signature.format:
        case "stripe":  # t=1700000000,v1=HEX,v1=HEX
            parts = [part.strip().partition("=") for part in header.split(",")]
            time = next((value for name, _, value in parts if name == "t"), "")
            before, given = f"{time}.", [value for name, _, value in parts if name == "v1"]
        case "slack":  # v0=HEX
            (time,) = others
            before, given = f"v0:{time}:", [header[3:]] if header.startswith("v0=") else []
        case "standard":  # v1,BASE64 v1,BASE64
            message, time = others
            before, given = f"{message}.{time}.", _STANDARD.findall(header)
            key = _standard_key(secret, signature.secret_name)
        case _:
            given = [header.removeprefix(signature.prefix)]
    if time is not None and not _is_recent(time, now):
        return False
    digest = hmac.digest(key, before.encode("latin-1") + body, signature.algorithm)
    if signature.format in ("base64", "standard"):
        return any(hmac.compare_digest(each.encode(), b64encode(digest)) for each in given)
    return any(hmac.compare_digest(each.lower().encode(), digest.hex().encode()) for each in given)


def signed_headers(signature: Hmac) -> tuple[str, ...]:
    """Returns the header of the signature, and then those that it covers."""
    if signature.format == "slack":
        return signature.header, "X-Slack-Request-Timestamp"
    if signature.format == "standard":  # Svix has the same three, under its own name
        family = "svix" if signature.header.lower() == "svix-signature" else "webhook"
        return signature.header, f"{family}-id", f"{family}-timestamp"
    return (signature.header,)


def _is_recent(time: str, now: float) -> bool:
    return time.isascii() and time.isdigit() and len(time) < 20 and abs(now - int(time)) <= TOLERANCE


def _standard_key(secret: str, name: str) -> bytes:
    text = secret.strip().rpartition("whsec_")[2].rstrip("=")  # Supabase shows it as v1,whsec_…
    try:
        key = b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise TreadleError(f"`env {name}` is not `whsec_` followed by base64. Copy the signing secret from the sender.")
    return key
