"""One request to the dashboard: what it asks, and the ways to answer it."""

import hashlib
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, unquote, urlencode
from zoneinfo import ZoneInfo

from jinja2 import Template
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from treadle.app.dashboard import DashboardView
from treadle.app.data import about
from treadle.app.model import Key
from treadle.definition.model import Problem
from treadle.errors import BadValue, TreadleError, suggest
from treadle.values.convert import checked_text
from treadle.values.local_dates import Period, periods, read_date
from treadle.values.types import ThingType
from treadle.web.backend import Backend, Current
from treadle.web.dashboard.rates import JobRates
from treadle.web.dashboard.rendering import TEMPLATES
from treadle.web.dashboard.values import ValueFormatter

# In the scope of a request that a host application has let in: a secret of that person's session there.
HOST_SESSION = "treadle.session"
PAGE = 50
LONGEST_NOTICE = 3000  # bytes, for a cookie
# For a page with a form to fill in. Back then shows that very form, with its id, for as long as the session lasts.
KEPT_FOR_BACK = {"Cache-Control": "private, no-cache", "Vary": "Cookie"}

_KEY = re.compile(r"-?[0-9]{1,18}(_[0-9]{1,18})?")
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


class Refused(TreadleError):
    """An error with an HTTP status, which may be shown to someone who is not signed in."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class NotFound(Refused):
    def __init__(self, message: str) -> None:
        super().__init__(404, message)


class RequestContext:
    """What a page is given. Templates call it `ctx`."""

    def __init__(self, request: Request, backend: Backend, current: Current, rates: JobRates) -> None:
        self.request, self.app, self.rates = request, backend.app, rates
        self.definition, self.prefix, self.findings = current.definition, backend.prefix, backend.findings
        self.can_edit, self.note_change = backend.edits, backend.note_change
        self.path, self.query, self.form = request.path_params, request.query_params, FormData()
        self.base = quote(request.scope.get("root_path", "")) + backend.prefix
        # Cookies are shared by all ports of a host, and two apps must not sign each other out.
        self.cookie_name = f"treadle_{hashlib.sha256(current.site.key.encode()).hexdigest()[:8]}"
        self.session: str | None = request.scope.get(HOST_SESSION)
        self.is_hosted = self.session is not None
        self.is_known = self.is_paused = self.has_acted = False
        self.now = datetime.now(UTC)
        self.problems: dict[str, str] = {}  # by the name of a filter's field, to show beside it
        self._view: DashboardView | None = None
        self._new_form_id = secrets.token_hex(16)

    @property
    def zone(self) -> ZoneInfo:
        return self.definition.settings.zone

    @property
    def warnings(self) -> tuple[Problem, ...]:
        """The app's warnings, from the files where they are known, since the stored app has no line numbers."""
        return (
            self.findings.warnings if self.findings.digest == self.definition.digest else self.app.definition.warnings
        )

    @property
    def csrf(self) -> str:
        return hashlib.sha256(f"form {self.session}".encode()).hexdigest() if self.session else ""

    @property
    def form_id(self) -> str:
        """The id of this page's forms. A refresh keeps it, and so does a page that asks more about a form."""
        return self.field("form") or self.request.headers.get("x-form") or self._new_form_id

    @contextmanager
    def reading(self) -> Iterator[DashboardView]:
        """Yields a view. Render inside it: stored lists, and the names of things, are read as they are shown."""
        if self._view:
            yield self._view
            return
        with self.app.database.view(DashboardView) as view:
            self._view, self.definition, self.now = view, view.definition, view.now
            try:
                yield view
            finally:
                self._view = None

    def refuse_unstorable(self) -> None:
        for value in (*self.path.values(), *(v for _, v in (*self.query.multi_items(), *self.form.multi_items()))):
            if isinstance(value, str):
                checked_text(value)

    def option(self, name: str) -> str | None:
        """Returns a value in the address, or None if it is missing or blank."""
        return self.query.get(name, "").strip() or None

    def field(self, name: str) -> str:
        """Returns a value in the form. Browsers send every line break as CRLF."""
        value = self.form.get(name)
        return value.replace("\r\n", "\n") if isinstance(value, str) else ""

    def fields(self, name: str) -> list[str]:
        return [value for value in self.form.getlist(name) if isinstance(value, str)]

    def date(self, label: str, text: str | None) -> datetime | None:
        with about(label):
            return read_date(text, self.zone, self.now) if text else None

    def end_of(self, label: str, text: str | None) -> int | None:
        """Returns the last millisecond of the day, minute or second that a text names."""
        with about(label):
            return periods(text, self.zone, self.now)[-1].stop - 1 if text else None

    def period(self, name: str) -> Period | None:
        """Returns the day, minute or second that a filter's field names. A bad date goes to `problems`."""
        try:
            found = periods(text, self.zone, self.now) if (text := self.option(name)) else []
        except BadValue as error:
            self.problems[name], found = str(error), []
        return Period(found[0].start, found[-1].stop) if found else None

    def thing_type(self, name: str) -> ThingType:
        if name not in (types := self.definition.schema.types):
            raise NotFound(f"The app has no type `{name}`. {suggest(name, types)}")
        return types[name]

    @property
    def after(self) -> Key | None:
        """The key that the page goes on from."""
        if (text := self.option("from")) and not _KEY.fullmatch(text):
            raise TreadleError("This address names no page. Start from the first one.")
        return tuple(map(int, text.split("_"))) if text else None

    def url(self, path: str, name: str | None = None, /, **query: Any) -> str:
        """Returns the address of a page. `name` is users' text, and ends the path."""
        given = urlencode({key: value for key, value in query.items() if value is not None}) if query else ""
        return f"{self.base}{path}{'' if name is None else '/' + quote(name, safe='')}{given and '?' + given}"

    def action(self, path: str, name: str | None = None, /, **query: Any) -> str:
        """Returns where a page's form is sent. Were it the page's very address, a browser would forget the page."""
        return self.url(path, name, **query, sent="yes")

    def here(self, after: Key | None = None, /, **changes: Any) -> str:
        """Returns this page's address with some of its options changed, from its start or from a key."""
        changes["from"] = after and "_".join(map(str, after))
        kept = [(name, value) for name, value in self.query.multi_items() if name not in changes]
        query = urlencode(kept + [(name, value) for name, value in changes.items() if value is not None])
        return quote(self.request.scope["path"]) + (query and f"?{query}")

    @property
    def page_address(self) -> str:
        """Where to come back to: this page, or the one that this form was on."""
        if self.request.method != "POST":
            query = urlencode(self.query.multi_items())
            return quote(self.request.scope["path"]) + (query and f"?{query}")
        back = self.field("back")
        return back if _OWN_PATH.fullmatch(back) and back.startswith(f"{self.base}/") else self.url("/")

    def render(
        self, template: str | Template, status: int = 200, headers: Mapping[str, str] | None = None, /, **values: Any
    ) -> Response:
        is_refresh = "x-refresh" in self.request.headers
        notice = "" if is_refresh or not self.is_known else unquote(self.request.cookies.get(self._notice_name, ""))
        show = ValueFormatter(self.definition, self._view, self.url, self.now)
        text = TEMPLATES.get_template(template).render(values, ctx=self, url=self.url, show=show, notice=notice)
        response = HTMLResponse(text, status, headers)
        if notice:
            self.set_cookie(response, self._notice_name, "", 0)
        return response

    def redirect(self, address: str, *notice: str) -> Response:
        response, lines = RedirectResponse(address, 303), list(notice)
        while len(quote("\n".join(lines), safe="")) > LONGEST_NOTICE:
            lines[-2:] = ["There is more than fits here."]
        if lines:
            self.set_cookie(response, self._notice_name, quote("\n".join(lines), safe=""), 60)
        return response

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        secure = self.request.scope["scheme"] == "https"
        response.set_cookie(name, value, seconds, path=self.base or "/", secure=secure, httponly=True, samesite="lax")

    @property
    def _notice_name(self) -> str:
        return f"{self.cookie_name}_notice"
