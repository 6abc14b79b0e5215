"""Import, export, the outbox and the static files."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import BinaryIO, TypeVar, get_args
from urllib.parse import quote

from starlette.datastructures import UploadFile
from starlette.responses import Response, StreamingResponse

from treadle.app.dashboard.outbox import Outbox
from treadle.errors import TreadleError, suggest
from treadle.transfer import DateOrder, DecimalMark, Format, ImportOptions, format_of
from treadle.web.dashboard.context import PAGE, NotFound, RequestContext
from treadle.web.dashboard.rendering import FILES

Choice = TypeVar("Choice", bound=str)

CHUNK = 1 << 16

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def show_import(context: RequestContext) -> Response:
    return context.render("import.html", type=context.thing_type(context.path["type"]), problem=None, imported=None)


def import_file(context: RequestContext) -> Response:
    thing_type, upload = context.thing_type(context.path["type"]), context.form.get("file")
    with TemporaryDirectory(prefix="treadle-") as folder:
        path = Path(folder, "upload")
        name = upload.filename if isinstance(upload, UploadFile) else None
        try:
            if not (name and isinstance(upload, UploadFile)):
                raise TreadleError("Choose a file to import.")
            with path.open("wb") as file:
                shutil.copyfileobj(upload.file, file)
            options, triggers = _options(context, format_of(Path(name))), bool(context.field("triggers"))
            imported, job = context.app.data.import_file(path, thing_type.name, options, triggers=triggers)
        except TreadleError as error:
            problem = str(error).replace(str(path), name or "")
            return context.render("import.html", 400, type=thing_type, problem=problem, imported=None)
    notes = [str(note).replace(str(path), name) for note in (*imported.notes, *imported.skipped)]
    return context.render("import.html", type=thing_type, problem=None, imported=imported, notes=notes, job=job)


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


def static(context: RequestContext) -> Response:
    if (name := context.path["name"]) not in FILES:
        raise NotFound("There is no such file.")
    return Response(FILES[name], 200, {"Cache-Control": "max-age=31536000, immutable"}, _TYPES[Path(name).suffix])


def _options(context: RequestContext, format: Format) -> ImportOptions:
    return ImportOptions(
        skip_bad_rows=bool(context.field("skip_bad_rows")),
        clear_missing_references=bool(context.field("clear_missing_references")),
        ignore_columns=tuple(filter(None, context.field("ignore_columns").split("\n"))),
        format=format,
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
