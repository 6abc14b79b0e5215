"""One request to the editor: the draft as it stands, what is wrong with it, and the ways to answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from jinja2 import ChoiceLoader, FileSystemLoader
from starlette.responses import Response

from treadle.app import Engine
from treadle.definition.read.forms import BareExpression, Either, Scalar, Text
from treadle.editing.checking.checked import Checked, Finding
from treadle.editing.checking.checker import Checker
from treadle.editing.drafts.draft import Draft, DraftState
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.paths import AppPath, path_from_text, path_to_text
from treadle.editing.text.places import form_at
from treadle.web.dashboard import rendering
from treadle.web.dashboard.context import RequestContext
from treadle.web.editor import words
from treadle.web.editor.live_attempts import LiveAttempts
from treadle.web.editor.marks import saved_marks
from treadle.web.editor.trials.attempts import Attempts

FILES = rendering.static_files(Path(__file__).with_name("static"))
TEMPLATES = rendering.TEMPLATES.overlay(
    loader=ChoiceLoader([FileSystemLoader(Path(__file__).with_name("templates")), rendering.LOADER])
)
_STAMP = rendering.stamp_of(FILES)


class Workspace:
    """What all requests to one editor share."""

    def __init__(self, app: Engine) -> None:
        self.checker = Checker(app)
        self.draft = Draft(app.folder, self.checker)
        self.attempts, self.live_attempts = Attempts(), LiveAttempts()


@dataclass(frozen=True, slots=True)
class Issue:
    """A problem or a warning, as a page shows it."""

    path: AppPath
    message: str
    is_problem: bool
    file: str | None  # where it must be mended, if the editor has no field for it
    is_about_name: bool


class EditorContext:
    """What a page is given. Templates call it `ed`."""

    def __init__(self, request: RequestContext, workspace: Workspace) -> None:
        self.request, self.draft, self.checker = request, workspace.draft, workspace.checker
        self.attempts, self.live_attempts = workspace.attempts, workspace.live_attempts
        self.live_attempt = latest = workspace.live_attempts.latest
        self._is_under_way = bool(latest and not latest.ended.is_set())  # known before the draft is read

    @cached_property
    def state(self) -> DraftState:
        return self.draft.state()

    @property
    def is_going_live(self) -> bool:
        return self._is_under_way or self.state.is_going_live

    @property
    def files(self) -> AppFiles:
        return self.state.files

    @cached_property
    def checked(self) -> Checked:
        return self.checker.check(self.files)

    @cached_property
    def issues(self) -> list[Issue]:
        """The problems, and then the warnings."""
        problems = [self._issue(each, is_problem=True) for each in _in_order(self.checked.problems)]
        return problems + [self._issue(each, is_problem=False) for each in _in_order(self.checked.warnings)]

    @cached_property
    def troubled(self) -> set[AppPath]:
        """The places that have problems, with all that are around them."""
        return {
            issue.path[:depth] for issue in self.issues if issue.is_problem for depth in range(1, len(issue.path) + 1)
        }

    @cached_property
    def at(self) -> AppPath:
        """The place that the address names. Its field is shown even if it is not set, and its step is open."""
        return path_from_text(self.request.option("at") or "[]")

    @cached_property
    def past_run(self) -> str | None:
        """The run that the page was opened from. It stays in the page's address through edits."""
        return dict(parse_qsl(self.request.page_address.partition("?")[2])).get("run")

    @property
    def revision(self) -> int:
        """That of the draft from which the sender's page was drawn. No draft has the one that stands for none."""
        return self.number("revision", -1)

    def number(self, name: str, default: int) -> int:
        """Returns the whole number that was sent under a name."""
        text = self.request.field(name)
        return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else default

    def address(self, path: AppPath, **query: Any) -> str:
        """Returns the address of the page that has a place, at that place."""
        page = words.page_of(path)
        name, at = str(page[1]) if len(page) > 1 else None, path_to_text(path) if path != page else None
        if self.past_run and self.request.page_address.startswith(self.request.url(f"/editor/{page[0]}", name) + "?"):
            query.setdefault("run", self.past_run)
        return self.request.url(f"/editor/{page[0]}", name, at=at, **query)

    def is_misnamed(self, path: AppPath) -> bool:
        return any(issue.is_about_name and issue.path == path for issue in self.issues)

    def place(self, path: AppPath) -> str:
        return words.place(self.files.data, path)

    def names(self, section: str) -> list[str]:
        """Returns the names in a section, with the workflows that are written in Python."""
        entries = self.files.get((section,))
        written = entries if isinstance(entries, dict) else {}
        return list({**written, **self.checked.workflows} if section == "workflows" else written)

    def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        values = {"ed": self, "words": words, "editor_stamp": _STAMP, "path_text": path_to_text} | values
        values["saved_marks"] = saved_marks
        return self.request.render(TEMPLATES.get_template(template), status, **values)

    def _issue(self, finding: Finding, *, is_problem: bool) -> Issue:
        path = finding.path
        message = words.with_labels(finding.message, self.files.data, path) if path else finding.message
        if is_problem and path and not finding.is_about_name and self.files.get(path) == "":
            form = form_at(self.files.data, path)
            match form.short if isinstance(form, Either) else form:
                case Scalar(names=named) if named:
                    message = f"Choose a {words.noun_of(named)}."
                case Scalar() | BareExpression() | Text():
                    message = "Fill this in."
        has_field = bool(path) and path[0] in words.SECTIONS and not finding.in_python
        file = None if has_field else finding.place(self.files)
        return Issue(path if has_field else (), message, is_problem, file, finding.is_about_name)


def _in_order(findings: Sequence[Finding]) -> list[Finding]:
    """Puts those of one page together, in the order of its steps."""
    pages = {page: place for place, page in enumerate(dict.fromkeys(each.path[:2] for each in findings))}
    return sorted(
        findings, key=lambda each: (pages[each.path[:2]], [part for part in each.path[3:4] if isinstance(part, int)])
    )
