"""Checks that a webhook's body comes from someone who has the secret."""

import hmac
from base64 import b64encode

from treadle.definition.model import Hmac

STRIPE_TOLERANCE = 300  # seconds, as in Stripe's own libraries


def is_signed(signature: Hmac, secret: str, header: str, body: bytes, now: float) -> bool:
    if signature.format == "stripe":  # t=1700000000,v1=…,v1=…
        parts = [part.strip().partition("=") for part in header.split(",")]
        time = next((value for name, _, value in parts if name == "t"), "")
        if not (time.isascii() and time.isdigit() and len(time) < 20) or abs(now - int(time)) > STRIPE_TOLERANCE:
            return False
        body, given = time.encode() + b"." + body, [value for name, _, value in parts if name == "v1"]
    else:
        given = [header.removeprefix(signature.prefix)]
    digest = hmac.digest(secret.encode(errors="surrogateescape"), body, signature.algorithm)
    if signature.format == "base64":
        return any(hmac.compare_digest(each.encode(), b64encode(digest)) for each in given)
    return any(hmac.compare_digest(each.lower().encode(), digest.hex().encode()) for each in given)
