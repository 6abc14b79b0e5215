"""Hands a message to a mail server: for all of its recipients, or for none."""

import re
import smtplib
import socket
import ssl
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from ipaddress import ip_address
from typing import cast
from urllib.parse import unquote, urlsplit

from treadle.causes import cause_of, cause_of_text
from treadle.outside import permits
from treadle.outside.environment import SMTP_URL
from treadle.outside.message import Message
from treadle.outside.model import Ending, Failure
from treadle.outside.sockets import describe

TIMEOUT, GOODBYE_TIMEOUT = 60.0, 2.0  # seconds, for each of the server's answers
PORTS = {"smtp": 587, "smtps": 465}
LOGIN_CODES = (530, 534, 535, 538)
FIX = f"Fix {SMTP_URL}, start the worker again and retry the run."
CONNECTIONS = 3  # the most that Exchange Online allows
QUOTA_WAIT = timedelta(hours=1)

# The sender's quota, and not a recipient's full mailbox.
_QUOTA = re.compile(
    r"\b5[0-9][0-9] 5\.4\.5\b"  # Gmail
    r"|\b5[0-9][0-9] 5\.(1\.90|7\.23[236])\b|submission ?quota ?exceeded"  # Exchange
    r"|\bmaximum credits exceeded\b"  # SendGrid
    r"|\b(emails|messages) per (hour|day)\b"  # cPanel
    r"|\b(sending|daily|hourly) (\w+ ){0,2}(quota|limit)\b"  # Amazon SES and Google's relay
    r"|\byour (account reached its email|relay) quota\b",  # MailerSend, and some hosts' relays
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Server:
    host: str
    port: int
    starts_in_tls: bool
    user: str
    password: str = field(repr=False)
    connections: int = CONNECTIONS


@dataclass(frozen=True, slots=True)
class _Tls:
    """Stands in for a TLS context. It verifies the certificate of any server that is not on this machine."""

    verifying: Callable[[], ssl.SSLContext]

    def wrap_socket(self, sock: socket.socket, server_hostname: str) -> ssl.SSLSocket:
        if is_loopback(sock.getpeername()[0]):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        else:
            context = self.verifying()
        return context.wrap_socket(sock, server_hostname=server_hostname)


def parse_server(text: str) -> Server:
    with suppress(ValueError):
        url = urlsplit(text.strip())
        query = re.fullmatch(r"connections=([1-9][0-9]{0,3})|", url.query)
        if url.scheme in PORTS and url.hostname and url.path in ("", "/") and query and not url.fragment:
            user, password = unquote(url.username or ""), unquote(url.password or "")
            port, connections = url.port or PORTS[url.scheme], int(query[1] or CONNECTIONS)
            return Server(url.hostname, port, url.scheme == "smtps", user, password, connections)
    raise Failure(
        Ending.NOT_SET_UP,
        "The mail server's address must look like smtp://user:password@host:587 or smtps://user:password@host:465, "
        f"with any / ? # % or brackets in the login percent-encoded. Only ?connections=N may follow. {FIX}",
    )


def send(
    message: Message,
    server: Server,
    tls: Callable[[], ssl.SSLContext],
    kept: smtplib.SMTP | None,
    keep: Callable[[smtplib.SMTP], None],
) -> None:
    """Sends on the `kept` connection or a new one, and gives that to `keep` if it is fit for more. Raises Failure."""
    smtp, permit = kept, permits.current.get()
    try:
        if message.sender is None:
            raise Failure(Ending.NOT_SET_UP, "The email has no sender. Set `settings.email.from`, then retry the run.")
        data = message.as_bytes(to_keep=False)
        sender, needs_utf8 = message.sender.address, not (data.isascii() and all(map(str.isascii, message.recipients)))
        if smtp is not None:
            permits.wait_for(permit)
            try:
                _name_sender(smtp, sender, needs_utf8=needs_utf8)
            except (Failure, OSError):  # the server has hung up, or takes no more on one connection
                leave(smtp)
                smtp = None
        with _as_failures():
            if smtp is None:
                context = cast(ssl.SSLContext, _Tls(tls))
                smtp = _connect(server, context)
                _sign_in(smtp, server, context)
                permits.wait_for(permit)
                _name_sender(smtp, sender, needs_utf8=needs_utf8)
            _name_recipients(smtp, message.recipients)
            _send_data(smtp, data)
    except BaseException as error:
        if smtp is not None:
            (keep if isinstance(error, permits.Refused) else leave)(smtp)
        raise
    keep(smtp)


def leave(smtp: smtplib.SMTP) -> None:
    with suppress(OSError):
        if smtp.sock is not None:
            smtp.sock.settimeout(GOODBYE_TIMEOUT)
            smtp.quit()
    smtp.close()


def is_loopback(address: str) -> bool:
    return ip_address(address).is_loopback


@contextmanager
def _as_failures() -> Iterator[None]:
    try:
        yield
    except smtplib.SMTPResponseException as error:
        raise _refusal(error.smtp_code, _said(error.smtp_code, error.smtp_error)) from None
    except (OSError, UnicodeError) as error:
        if isinstance(error, ssl.SSLError) and error.errno == ssl.SSL_ERROR_SSL and "EOF" not in str(error):
            raise Failure(Ending.NOT_SET_UP, f"TLS with the mail server failed: {describe(error)}. {FIX}") from None
        raise Failure(Ending.NOT_DONE, f"The mail server could not be reached: {describe(error)}.") from None


def _connect(server: Server, tls: ssl.SSLContext) -> smtplib.SMTP:
    # Without a name of our own smtplib asks the DNS for one, every time. The real one follows in `_sign_in`.
    if server.starts_in_tls:
        return smtplib.SMTP_SSL(server.host, server.port, "localhost", timeout=TIMEOUT, context=tls)
    return smtplib.SMTP(server.host, server.port, "localhost", timeout=TIMEOUT)


def _sign_in(smtp: smtplib.SMTP, server: Server, tls: ssl.SSLContext) -> None:
    assert smtp.sock is not None
    ours, theirs = smtp.sock.getsockname()[0], smtp.sock.getpeername()[0]
    smtp.local_hostname = f"[IPv6:{ours}]" if ":" in ours else f"[{ours}]"
    smtp.ehlo_or_helo_if_needed()
    if not server.starts_in_tls and smtp.has_extn("starttls"):
        smtp.starttls(context=tls)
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


def _name_sender(smtp: smtplib.SMTP, sender: str, *, needs_utf8: bool) -> None:
    if needs_utf8 and not smtp.has_extn("smtputf8"):
        raise Failure(Ending.REFUSED, "The mail server takes only ASCII before the @ of an address. Nothing was sent.")
    code, text = smtp.mail(sender, ["SMTPUTF8"] if needs_utf8 else [])
    if code != 250:
        raise _refusal(code, f"{_said(code, text)}, for the sender {sender}")


def _name_recipients(smtp: smtplib.SMTP, recipients: list[str]) -> None:
    """Stops before the message if anyone is refused, so that a retry never reaches somebody twice."""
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


def _refusal(code: int, said: str) -> Failure:
    cause = cause_of(code, cause_of_text(said))
    if _QUOTA.search(" ".join(word for word in said.split() if "@" not in word)):  # anyone can choose an address
        reason = f"The mail server's sending quota is used up ({said}). The email is tried again every hour."
        return Failure(Ending.OVER_QUOTA, reason, cause, retry_after=QUOTA_WAIT)
    if code in LOGIN_CODES:
        return Failure(Ending.NOT_SET_UP, f"The mail server wants a login ({said}). {FIX}", cause)
    if code >= 500:
        return Failure(Ending.REFUSED, f"The mail server refused the email ({said}). Nobody was sent it.", cause)
    return Failure(Ending.NOT_DONE, f"The mail server cannot take the email now ({said}). Nobody was sent it.", cause)


def _said(code: int, text: bytes | str) -> str:
    words = text.decode(errors="replace") if isinstance(text, bytes) else text
    return " ".join([str(code), *words.split()])
