"""Import, export, the outbox and the static files."""

import shutil
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from dataclasses import astuple
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, BinaryIO, TypeVar, get_args
from urllib.parse import quote

from starlette.datastructures import UploadFile
from starlette.responses import Response, StreamingResponse

from treadle.app.dashboard.outbox import Outbox
from treadle.app.idempotency import IdempotencyKey
from treadle.errors import TreadleError, suggest
from treadle.transfer import DateOrder, DecimalMark, Format, Imported, ImportOptions, format_of
from treadle.transfer.proposals import MissingTypes, Proposal
from treadle.web.dashboard.acting import Done, act_with_key, earlier, receipt
from treadle.web.dashboard.context import KEPT_FOR_BACK, PAGE, NotFound, RequestContext
from treadle.web.dashboard.rendering import FILES

Choice = TypeVar("Choice", bound=str)

CHUNK = 1 << 16
MOST_NOTES = 100
LARGEST_KEPT = 10_000_000  # bytes of a file that was refused

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def show_import(context: RequestContext) -> Response:
    done = earlier(context, its_receipt) if (its_receipt := context.option("result")) else None
    return _import_page(context, imported=done.details if done else None)


def import_file(context: RequestContext) -> Response:
    type_name = _type_name(context) or context.field("type").strip()
    result = context.url("/import", type_name, result=receipt(context))
    with TemporaryDirectory(prefix="treadle-") as folder:
        path = Path(folder, "upload")
        if (name := _receive(context, path)) is None:
            return _import_page(context, "Choose a file to import.")

        def work(key: IdempotencyKey) -> Done:
            options, triggers = _options(context, name), bool(context.field("triggers"))
            once = key, lambda imported, job: list(astuple(done(imported, job)))
            refuse = None if context.field("duplicates") else _refuse_duplicates
            data = context.app.data
            return done(*data.import_file(path, type_name, options, triggers=triggers, on_duplicates=refuse, once=once))

        def done(imported: Imported, job: str | None) -> Done:
            notes = imported.remarks
            shown = [str(note).replace(str(path), name) for note in notes[:MOST_NOTES]]
            details = {"summary": str(imported), "job": job, "notes": shown, "more": len(notes) - len(shown)}
            return Done(result, (), details)

        try:
            return act_with_key(context, work)
        except TreadleError as error:
            # A browser empties a file's field, so the page carries the file for the next try.
            kept = (name, b64encode(path.read_bytes()).decode()) if path.stat().st_size <= LARGEST_KEPT else None
            if isinstance(error, MissingTypes) and context.can_edit:
                return _import_page(context, kept=kept, proposal=error.proposal)
            return _import_page(context, str(error).replace(str(path), name), kept=kept)


def export(context: RequestContext) -> Response:
    """Sends a type's things. The file is written first, so that an error is a page and never half a download."""
    thing_type = context.thing_type(context.path["type"])
    format: Format = _choice(context.option("format"), get_args(Format)) or "csv"
    file = TemporaryFile()  # noqa: SIM115 (it is closed when it has been sent)
    try:
        context.app.data.export(thing_type.name, file, format)
    except BaseException:
        file.close()
        raise
    disposition = f"attachment; filename*=UTF-8''{quote(thing_type.name, safe='')}.{format}"
    headers = {"Content-Disposition": disposition, "Content-Length": str(file.seek(0, 2))}
    return StreamingResponse(_chunks(file), 200, headers, "text/csv" if format == "csv" else "application/octet-stream")


def outbox(context: RequestContext) -> Response:
    page = Outbox(context.app.folder).page(PAGE, context.after, whole=bool(context.option("whole")))
    return context.render("outbox.html", page=page)


def email(context: RequestContext) -> Response:
    if (kept := Outbox(context.app.folder).find(context.path["email"])) is None:
        raise NotFound("The outbox has no such email.")
    return context.render("email.html", email=kept)


def static(context: RequestContext, files: Mapping[str, bytes] = FILES) -> Response:
    if (name := context.path["name"]) not in files:
        raise NotFound("There is no such file.")
    return Response(files[name], 200, {"Cache-Control": "max-age=31536000, immutable"}, _TYPES[Path(name).suffix])


def _refuse_duplicates(notes: list[str]) -> None:
    raise TreadleError("\n".join([*notes, "Nothing was imported. To import them again, tick “Allow duplicates”."]))


def _type_name(context: RequestContext) -> str | None:
    """Returns the page's type. The page for a new type has none, and asks for its name."""
    return context.thing_type(context.path["type"]).name if "type" in context.path else None


def _import_page(
    context: RequestContext,
    problem: str | None = None,
    imported: Mapping[str, Any] | None = None,
    kept: tuple[str, str] | None = None,
    proposal: Proposal | None = None,
) -> Response:
    values: dict[str, Any] = {"problem": problem, "imported": imported, "kept": kept, "proposal": proposal}
    if name := _type_name(context):
        values["type"] = context.thing_type(name)
    return context.render("import.html", 400 if problem else 200, KEPT_FOR_BACK, **values)


def _receive(context: RequestContext, path: Path) -> str | None:
    """Writes the file that was chosen, or else the one that was kept, to `path`. Returns its name."""
    upload = context.form.get("file")
    if isinstance(upload, UploadFile) and upload.filename:
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        return upload.filename
    try:
        path.write_bytes(b64decode(context.field("kept")))
    except ValueError:
        return None
    return context.field("kept_name") or None


def _options(context: RequestContext, name: str) -> ImportOptions:
    return ImportOptions(
        skip_bad_rows=bool(context.field("skip_bad_rows")),
        clear_missing_references=bool(context.field("clear_missing_references")),
        ignore_columns=tuple(filter(None, context.field("ignore_columns").split("\n"))),
        format=_choice(context.field("format"), get_args(Format)) or format_of(Path(name)),
        encoding=context.field("encoding").strip() or ImportOptions().encoding,
        sheet=context.field("sheet") or None,
        date_order=_choice(context.field("date_order"), get_args(DateOrder)),
        decimal_mark=_choice(context.field("decimal_mark"), get_args(DecimalMark)),
        list_separator=context.field("list_separator") or None,
    )


def _choice(text: str | None, known: tuple[Choice, ...]) -> Choice | None:
    if text and text not in known:
        raise TreadleError(f"`{text}` is not a choice here. {suggest(text, known)}")
    return next((each for each in known if each == text), None)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(CHUNK):
            yield chunk
