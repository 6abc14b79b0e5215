"""An `email` step with its expressions evaluated, and its form as a message."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import format_datetime, quote, unquote
from urllib.parse import quote as percent_encode

import idna

from treadle.definition.model import MAX_FILES, Email, EmailSettings
from treadle.errors import RunFailure
from treadle.expression.model import Expression
from treadle.expression.operators.formats import UNESCAPED
from treadle.outside.model import File
from treadle.outside.reader import Reader

MAX_RECIPIENTS = 100  # the most that every mail server must take (RFC 5321)
MAX_MAILBOX = 500  # characters in a name and its address
ENTRY = re.compile(r'(?:"(?:[^"\\]|\\.){0,500}+"|[^,;])++')
NAMED = re.compile(r'(?P<name>"(?:[^"\\]|\\.)*+" *|[^<>]*)<(?P<address>[^<>]*)>')
LOCAL_PART = re.compile(r'[^\s"(),.:;<>@\[\\\]]+(\.[^\s"(),.:;<>@\[\\\]]+)*')
BREAKS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")


@dataclass(frozen=True, slots=True)
class Mailbox:
    shown: str  # as written, unless that is a secret
    name: str
    address: str  # with its domain in ASCII


NOBODY = Mailbox("", "", "treadle@localhost")  # the sender in the outbox, where the settings name none


@dataclass(frozen=True, slots=True)
class Message:
    key: str
    date: datetime
    sender: Mailbox | None
    to: tuple[Mailbox, ...]
    subject: str
    body: str
    html: str = ""
    cc: tuple[Mailbox, ...] = ()
    bcc: tuple[Mailbox, ...] = ()
    reply_to: tuple[Mailbox, ...] = ()
    attachments: tuple[File, ...] = ()
    max_files: int = MAX_FILES

    @property
    def token(self) -> str:
        """Returns the key, fit for a Message-ID and a file's name."""
        return percent_encode(self.key, safe="")

    @property
    def recipients(self) -> list[str]:
        return list(dict.fromkeys(mailbox.address for mailbox in (*self.to, *self.cc, *self.bcc)))

    def as_bytes(self, *, to_keep: bool) -> bytes:
        """Returns the encoded message. A copy to keep is readable UTF-8 and shows Bcc; one to send is neither."""
        style = policy.default if to_keep else policy.SMTP.clone(cte_type="7bit")
        mime = EmailMessage(style)
        sender = self.sender or NOBODY
        lists = {"From": (sender,), "To": self.to, "Cc": self.cc, "Bcc": self.bcc if to_keep else ()}
        # Written by hand: the library would read users' text for encoded words, which can hold line breaks.
        headers = {
            name: ",\n ".join(_mailbox_header(mailbox, to_keep) for mailbox in mailboxes)
            for name, mailboxes in (lists | {"Reply-To": self.reply_to}).items()
        }
        headers["Subject"] = self.subject if _is_plain(self.subject, to_keep) else _encoded(self.subject)
        headers["Date"] = format_datetime(self.date)
        headers["Message-ID"] = f"<{self.token}@{sender.address.rpartition('@')[2]}>"

        encoding = "8bit" if to_keep else None
        if self.html and not self.body:
            mime.set_content(self.html, subtype="html", cte=encoding)
        else:
            mime.set_content(self.body, cte=encoding)
            if self.html:
                mime.add_alternative(self.html, subtype="html", cte=encoding)
        for file in self.attachments:
            kind, _, subtype = file.media_type.partition("/")
            if kind in ("message", "multipart"):  # which may not be in base64
                kind, subtype = "application", "octet-stream"
            mime.add_attachment(file.data, kind, subtype, filename=file.name)
        head = "".join(f"{name}: {value}\n" for name, value in headers.items() if value)
        return head.replace("\n", style.linesep).encode() + mime.as_bytes()


def write_message(action: Email, reader: Reader, settings: EmailSettings, key: str) -> Message:
    pieces = (piece if isinstance(piece, str) else _in_html(piece, reader) for piece in action.html or ())
    message = Message(
        key,
        reader.now,
        _sender(settings, reader),
        to=_mailboxes("to", action.to, reader),
        subject=_one_line(reader.text(action.subject)),
        body=reader.text(action.body),
        html="".join(pieces),
        cc=_mailboxes("cc", action.cc, reader),
        bcc=_mailboxes("bcc", action.bcc, reader),
        reply_to=_mailboxes("reply_to", action.reply_to, reader),
        attachments=tuple(_attachments(action, reader)),
        max_files=action.max_files,
    )
    if not message.recipients:
        raise RunFailure("The email has no recipient: `to` is empty. Check the data, or add `only_when` to the step.")
    if len(message.recipients) > MAX_RECIPIENTS:
        raise _too_many()
    return message


def write_alert(subject: str, body: str, reader: Reader, settings: EmailSettings, key: str) -> Message:
    to = _mailboxes("settings.email.alerts", settings.alerts, reader)
    if not to:
        raise RunFailure("`settings.email.alerts` is empty. Set it to the address that should get alerts.")
    return Message(key, reader.now, _sender(settings, reader), to, _one_line(subject), body)


def _attachments(action: Email, reader: Reader) -> Iterator[File]:
    for each in action.attachments:
        if isinstance(each, Expression):
            files = [File.at(address) for address in reader.texts(each, "https://{}.invalid")]
        else:
            files = [File(each[0], data=each[1])]
        for file in files:  # the library would read `=?` as the start of an encoded word
            yield replace(file, name=_one_line(file.name).replace("=?", "=_")[:MAX_MAILBOX] or "file")


def _sender(settings: EmailSettings, reader: Reader) -> Mailbox | None:
    senders = _mailboxes("settings.email.from", settings.sender, reader)
    if len(senders) > 1:
        raise RunFailure("`settings.email.from` holds several addresses. Keep one.")
    return senders[0] if senders else None


def _in_html(value: Expression, reader: Reader) -> str:
    text = reader.text(value)
    return text if value.term.op == UNESCAPED.name else html.escape(text)


def _mailboxes(place: str, expression: Expression | None, reader: Reader) -> tuple[Mailbox, ...]:
    found: dict[str, Mailbox] = {}
    for text in reader.texts(expression, "{}@unset.invalid"):
        if len(text) > MAX_RECIPIENTS * MAX_MAILBOX:
            raise _too_many()
        label = reader.label_of(text)
        for entry in ENTRY.finditer(text):
            if not (written := entry[0].strip()):
                continue
            mailbox = _parse(written, label or written)
            if mailbox is None:
                shown = label or (repr(written) if len(written) <= MAX_MAILBOX else "a long text")
                raise RunFailure(
                    f"`{place}` holds {shown}, which is not an email address. "
                    'Write ada@example.com or "Lovelace, Ada" <ada@example.com>, with commas between several.'
                )
            found.setdefault(mailbox.address, mailbox)
            if len(found) > MAX_RECIPIENTS:
                raise _too_many()
    return tuple(found.values())


def _parse(written: str, shown: str) -> Mailbox | None:
    if len(written) > MAX_MAILBOX:
        return None
    named = NAMED.fullmatch(written)
    name, address = (unquote(named["name"].strip()), named["address"].strip()) if named else ("", written)
    local, _, domain = address.rpartition("@")
    if not LOCAL_PART.fullmatch(local) or not local.isprintable() or domain.endswith("."):
        return None
    try:
        return Mailbox(shown, _one_line(name), f"{local}@{idna.encode(domain, uts46=True).decode()}")
    except UnicodeError:
        return None


def _too_many() -> RunFailure:
    return RunFailure(
        f"An email has at most {MAX_RECIPIENTS} recipients. Send one to each, with `schedule` and `for_each`."
    )


def _one_line(text: str) -> str:
    return BREAKS.sub(" ", text).strip()


def _mailbox_header(mailbox: Mailbox, utf8: bool) -> str:
    if not mailbox.name:
        return mailbox.address
    name = f'"{quote(mailbox.name)}"' if _is_plain(mailbox.name, utf8) else _encoded(mailbox.name)
    return f"{name} <{mailbox.address}>"


def _is_plain(text: str, utf8: bool) -> bool:
    return (utf8 or text.isascii()) and "=?" not in text and len(text.encode()) <= MAX_MAILBOX


def _encoded(text: str) -> str:
    return Header(text, "utf-8", header_name="Reply-To").encode()
