"""The examples that Slack and Standard Webhooks publish, and what may not differ from them."""

import pytest

from treadle.definition.model import Hmac
from treadle.errors import TreadleError
from treadle.web.api.signatures import is_signed

SIGNED = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
KEY = "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
SLACK_BODY = (
    b"token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V&channel_name=foobar"
    b"&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=&response_url=https%3A%2F%2Fhooks.slack.com"
    b"%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN"
    b"&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c"
)


def standard(signature=SIGNED, secret=f"whsec_{KEY}", time="1614265330", age=0, more=b""):
    headers = {"webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek", "webhook-timestamp": time, "webhook-signature": signature}
    how = Hmac("Webhook-Signature", "HOOK", format="standard")
    return is_signed(how, secret, headers, b'{"test": 2432232314}' + more, 1614265330 + age)


def slack(time="1531420618", age=0, more=b""):
    signature = "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503"
    headers = {"x-slack-request-timestamp": time, "x-slack-signature": signature}
    how = Hmac("X-Slack-Signature", "HOOK", format="slack")
    return is_signed(how, "8f742231b10e8888abcd99yyyzzz85a5", headers, SLACK_BODY + more, 1531420618 + age)


@pytest.mark.parametrize(("check", "next_second"), [(standard, "1614265331"), (slack, "1531420619")])
def test_the_body_and_a_recent_time_are_signed(check, next_second):
    assert [check(age=age) for age in (-301, -300, 0, 300, 301)] == [False, True, True, True, False]
    assert not check(more=b" ")
    assert not any(check(time=time) for time in (next_second, "", "soon", "\xb2", "9" * 5000))


def test_one_of_several_standard_signatures_is_enough():
    assert all(map(standard, [f"v1,b2xk {SIGNED}", f"v1a,b2xk junk {SIGNED} v1,", f"{SIGNED}, v1,b2xk"]))
    assert not any(map(standard, ["", "v1,", "v1,\xe9", SIGNED[3:], SIGNED.replace("v1", "v2"), f"x{SIGNED}"]))


def test_a_standard_secret_is_base64():
    assert all(standard(secret=secret) for secret in (KEY, f"v1,whsec_{KEY}", f"whsec_{KEY}\n"))
    for secret in ("whsec_", "whsec_====", "not base64!", "whsec_é"):
        with pytest.raises(TreadleError, match="`env HOOK` is not `whsec_` followed by base64"):
            standard(secret=secret)
