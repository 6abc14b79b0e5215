"""The style sheet, the script and the icon."""

import hashlib
from pathlib import Path

from starlette.responses import Response

from treadle.web.dashboard.context import NotFound, RequestContext

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {path.name: path.read_bytes() for path in sorted(Path(__file__).with_name("static").glob("[!.]*"))}

STAMP = hashlib.sha256(b"".join(_FILES.values())).hexdigest()[:10]  # in their addresses, so that they can be kept


def get(context: RequestContext) -> Response:
    if (name := context.path["name"]) not in _FILES:
        raise NotFound("There is no such file.")
    return Response(_FILES[name], 200, {"Cache-Control": "max-age=31536000, immutable"}, _TYPES[Path(name).suffix])
