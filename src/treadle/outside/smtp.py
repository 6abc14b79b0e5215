"""Hands a message to a mail server: for all of its recipients, or for none."""

import smtplib
import ssl
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

from treadle.causes import cause_of, cause_of_text
from treadle.outside.environment import SMTP_URL
from treadle.outside.message import Message
from treadle.outside.model import Ending, Failure
from treadle.outside.sockets import describe

TIMEOUT, GOODBYE_TIMEOUT = 60.0, 2.0  # seconds, for each of the server's answers
PORTS = {"smtp": 587, "smtps": 465}
LOGIN_CODES = (530, 534, 535, 538)
FIX = f"Fix {SMTP_URL}, start the worker again and retry the run."


@dataclass(frozen=True, slots=True)
class Server:
    host: str
    port: int
    starts_in_tls: bool
    user: str
    password: str = field(repr=False)


def parse_server(text: str) -> Server:
    with suppress(ValueError):
        url = urlsplit(text.strip())
        if url.scheme in PORTS and url.hostname and url.path in ("", "/") and not url.query and not url.fragment:
            user, password = unquote(url.username or ""), unquote(url.password or "")
            return Server(url.hostname, url.port or PORTS[url.scheme], url.scheme == "smtps", user, password)
    raise Failure(
        Ending.NOT_SET_UP,
        "The mail server's address must look like smtp://user:password@host:587 or smtps://user:password@host:465, "
        f"with any / ? # % or brackets in the login percent-encoded. {FIX}",
    )


def send(message: Message, server: Server, tls: Callable[[], ssl.SSLContext]) -> None:
    if message.sender is None:
        raise Failure(Ending.NOT_SET_UP, "The email has no sender. Set `settings.email.from`, then retry the run.")
    data = message.as_bytes(to_keep=False)
    smtp = None
    try:
        smtp = _connect(server, tls)
        _sign_in(smtp, server, tls)
        _address(smtp, message.sender.address, message.recipients, needs_utf8=not data.isascii())
        _send_data(smtp, data)
    except smtplib.SMTPResponseException as error:
        raise _refusal(error.smtp_code, _said(error.smtp_code, error.smtp_error)) from None
    except (OSError, UnicodeError) as error:
        if isinstance(error, ssl.SSLError) and error.errno == ssl.SSL_ERROR_SSL and "EOF" not in str(error):
            raise Failure(Ending.NOT_SET_UP, f"TLS with the mail server failed: {describe(error)}. {FIX}") from None
        raise Failure(Ending.NOT_DONE, f"The mail server could not be reached: {describe(error)}.") from None
    finally:
        if smtp is not None:
            _leave(smtp)


def is_loopback(address: str) -> bool:
    return ip_address(address).is_loopback


def _connect(server: Server, tls: Callable[[], ssl.SSLContext]) -> smtplib.SMTP:
    # Without a name of our own smtplib asks the DNS for one, every time. The real one follows in `_sign_in`.
    if server.starts_in_tls:
        return smtplib.SMTP_SSL(server.host, server.port, "localhost", timeout=TIMEOUT, context=tls())
    return smtplib.SMTP(server.host, server.port, "localhost", timeout=TIMEOUT)


def _sign_in(smtp: smtplib.SMTP, server: Server, tls: Callable[[], ssl.SSLContext]) -> None:
    assert smtp.sock is not None
    ours, theirs = smtp.sock.getsockname()[0], smtp.sock.getpeername()[0]
    smtp.local_hostname = f"[IPv6:{ours}]" if ":" in ours else f"[{ours}]"
    smtp.ehlo_or_helo_if_needed()
    if not server.starts_in_tls and smtp.has_extn("starttls"):
        smtp.starttls(context=tls())
        smtp.ehlo_or_helo_if_needed()
    if not server.user:
        return
    if not isinstance(smtp.sock, ssl.SSLSocket) and not is_loopback(theirs):
        raise Failure(Ending.NOT_SET_UP, f"The mail server offers no TLS, so it was not sent the password. {FIX}")
    text: bytes | str
    if "PLAIN" in smtp.esmtp_features.get("auth", "").upper().split():  # smtplib's own login takes only ASCII
        login = b64encode(f"\0{server.user}\0{server.password}".encode()).decode()
        code, text = smtp.docmd("AUTH", f"PLAIN {login}")
    else:
        try:
            code, text = smtp.login(server.user, server.password)
        except smtplib.SMTPAuthenticationError as error:
            code, text = error.smtp_code, error.smtp_error
        except smtplib.SMTPServerDisconnected:
            raise
        except (smtplib.SMTPException, UnicodeError):
            raise Failure(Ending.NOT_SET_UP, f"The mail server offers no way to log in that fits. {FIX}") from None
    if code >= 500:
        raise Failure(Ending.NOT_SET_UP, f"The mail server refused the login ({_said(code, text)}). {FIX}")
    if code != 235:
        raise _refusal(code, _said(code, text))


def _address(smtp: smtplib.SMTP, sender: str, recipients: list[str], *, needs_utf8: bool) -> None:
    """Stops before the message if anyone is refused, so that a retry never reaches somebody twice."""
    needs_utf8 = needs_utf8 or not all(map(str.isascii, recipients))
    if needs_utf8 and not smtp.has_extn("smtputf8"):
        raise Failure(Ending.REFUSED, "The mail server takes only ASCII before the @ of an address. Nothing was sent.")
    code, text = smtp.mail(sender, ["SMTPUTF8"] if needs_utf8 else [])
    if code != 250:
        raise _refusal(code, f"{_said(code, text)}, for the sender {sender}")
    refused = []
    for recipient in recipients:
        code, text = smtp.rcpt(recipient)
        if code not in (250, 251):
            refused.append((code, f"{_said(code, text)}, for {recipient}"))
    if refused:
        raise _refusal(max(refused)[0], "; ".join(said for _, said in refused))


def _send_data(smtp: smtplib.SMTP, message: bytes) -> None:
    try:
        code, text = smtp.data(message)
    except smtplib.SMTPDataError:
        raise  # refused before any of the message was sent
    except OSError:
        code, text = 0, b""
    if 400 <= code < 600:
        raise _refusal(code, _said(code, text))
    if not 200 <= code < 300:
        raise Failure(Ending.IN_DOUBT, "The mail server was sent the email, but did not say whether it took it.")


def _leave(smtp: smtplib.SMTP) -> None:
    with suppress(OSError):
        if smtp.sock is not None:
            smtp.sock.settimeout(GOODBYE_TIMEOUT)
            smtp.quit()
    smtp.close()


def _refusal(code: int, said: str) -> Failure:
    cause = cause_of(code, cause_of_text(said))
    if code in LOGIN_CODES:
        return Failure(Ending.NOT_SET_UP, f"The mail server wants a login ({said}). {FIX}", cause)
    if code >= 500:
        return Failure(Ending.REFUSED, f"The mail server refused the email ({said}). Nobody was sent it.", cause)
    return Failure(Ending.NOT_DONE, f"The mail server cannot take the email now ({said}). Nobody was sent it.", cause)


def _said(code: int, text: bytes | str) -> str:
    words = text.decode(errors="replace") if isinstance(text, bytes) else text
    return " ".join([str(code), *words.split()])
