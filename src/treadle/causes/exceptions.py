"""The cause that an exception gives: its class, where it was raised, and any status or error code that it carries."""

from collections.abc import Iterator
from contextlib import suppress
from traceback import walk_tb

from treadle.causes.replies import cause_of_reply
from treadle.causes.texts import cause_of, codes_in
from treadle.errors import RunFailure

MOST_CHAINED = 5

_CODES = ("status_code", "status", "http_status", "code", "error_code", "errno", "sqlstate", "smtp_code")


def cause_of_exception(error: BaseException) -> str:
    parts: list[object] = []
    link: BaseException | None = error
    for _ in range(MOST_CHAINED):  # one that is raised while handling another stands for that too
        if link is None:
            break
        if isinstance(link, RunFailure) and link.cause:
            return cause_of(*parts, link.cause) if parts else link.cause
        parts += [type(link).__qualname__, *_places(link), *_template(link), *_codes(link)]
        link = link.__cause__ or link.__context__
    return cause_of(*parts)


def _places(error: BaseException) -> list[str]:
    """Returns the line that raised, and those of the application that led to it. Edits elsewhere do not move them."""
    frames = [(frame.f_globals.get("__name__", ""), frame.f_code, line) for frame, line in walk_tb(error.__traceback__)]
    own = [frame for frame in frames[:-1] if not frame[0].startswith("treadle.")]
    return sorted({f"{code.co_qualname}+{(line or 0) - code.co_firstlineno}" for _, code, line in own + frames[-1:]})


def _template(error: BaseException) -> list[str]:
    """Returns the phrases that the function which raised has put in the message, since one line may raise several."""
    raising = [frame for frame, _ in walk_tb(error.__traceback__)][-1:]
    message = error.args[0] if error.args and isinstance(error.args[0], str) else ""
    texts = (each for frame in raising for each in frame.f_code.co_consts if isinstance(each, str))
    return [text for text in texts if " " in text.strip() and text in message]


def _codes(error: BaseException) -> Iterator[object]:
    """Yields the codes that HTTP clients, services' libraries and database drivers put on their errors."""
    for name in _CODES:
        with suppress(Exception):  # it may be missing, or a property that raises
            if isinstance(code := getattr(error, name), str | int):
                yield code
    with suppress(Exception):
        reply = error.response  # type: ignore[attr-defined]
        if isinstance(reply, dict):
            yield reply["Error"]["Code"]
        else:
            yield reply.status_code
            yield cause_of_reply(reply.status_code, reply.text)
    with suppress(Exception):
        yield from codes_in(str(error))
