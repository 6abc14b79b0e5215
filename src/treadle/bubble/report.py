"""What was translated, what was not, and what the owner must do."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from treadle.bubble.gaps import Cause, Gap
from treadle.bubble.pages import PageAction, Start
from treadle.bubble.secrets import Secrets

LONGEST = 400  # characters of a reason
INFERRED = "Inferred: "  # before a note on something that neither the export nor Bubble's manual confirms

_OF_EVERY_CALL = (
    "In every API call, inserted text is escaped for its place, where Bubble pastes it. A date or a yes/no in text is",
    "sent as Bubble shows it, which is inferred. An empty header, form field or query parameter is left out.",
    "",
    "A call that gets a 429, a 5xx or no reply is retried. But a POST or a PATCH that may have taken effect is held",
    'for you to decide, where Bubble goes on under "Include errors in response". To go on after a 5xx, give the call',
    "`accept: 5xx`. It has that already if a later step reads its error. To go on after a time-out, give it",
    "`safe_to_repeat: yes`, which first sends it again.",
)


@dataclass(frozen=True, slots=True)
class Remark:
    place: str  # a workflow's name, or words such as "type Task"
    step: int | None  # as Bubble numbers it
    text: str
    cause: Cause | None = None  # of a gap

    @property
    def where(self) -> str:
        return f"{self.place}, step {self.step}" if self.step else self.place

    def as_json(self) -> dict[str, Any]:
        cause = {"cause": self.cause.title, "fix": self.cause.fix} if self.cause else {}
        return {"place": self.place, "step": self.step, "text": self.text, **cause}


@dataclass
class Report:
    secrets: Secrets
    types: int = 0
    option_sets: int = 0
    workflows: int = 0
    whole_workflows: int = 0
    steps: int = 0
    translated_steps: int = 0
    waiting_steps: int = 0  # of the translated ones: those that read the result of a gap
    has_calls: bool = False
    gaps: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    starts: list[Start] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    def gap(self, place: str, gap: Gap, step: int | None = None) -> str:
        """Returns the reason as it may be shown."""
        self.gaps.append(Remark(self._shown(place), step, self._shown(gap), gap.cause))
        return self.gaps[-1].text

    def note(self, place: str, text: str, step: int | None = None) -> None:
        if (note := Remark(self._shown(place), step, self._shown(text))) not in self.notes:
            self.notes.append(note)

    def need(self, variable: str) -> None:
        self.variables[variable] = self._shown(self.secrets.variables[variable])

    @property
    def summary(self) -> str:
        share = 100 * self.translated_steps // self.steps if self.steps else 100  # rounded down: 100% is all
        waiting = f", {self.waiting_steps:,} of them waiting for the result of a gap" if self.waiting_steps else ""
        return (
            f"Translated {self.translated_steps:,} of {self.steps:,} steps ({share}%){waiting}. "
            f"Workflows without a gap: {self.whole_workflows:,} of {self.workflows:,}. "
            f"Types: {self.types:,}. Option sets: {self.option_sets:,}."
        )

    @property
    def causes(self) -> list[tuple[Cause, list[Remark]]]:
        """Returns the gaps of each root cause, with the most common cause first."""
        groups = ((cause, [gap for gap in self.gaps if gap.cause is cause]) for cause in Cause)
        return sorted((group for group in groups if group[1]), key=lambda group: -len(group[1]))

    def as_json(self) -> dict[str, Any]:
        counts = ("types", "option_sets", "workflows", "whole_workflows", "steps", "translated_steps")
        return {
            **{name: getattr(self, name) for name in (*counts, "waiting_steps")},
            "gaps": [gap.as_json() for gap in self.gaps],
            "notes": [note.as_json() for note in self.notes],
            "starts": [
                {"workflow": start.workflow, "call": call, "actions": [asdict(action) for action in actions]}
                for start in self.starts
                for call, actions in start.calls().items()
            ],
            "variables": self.variables,
        }

    def as_markdown(self) -> str:
        lines = [
            *("# From Bubble", "", self.summary, ""),
            "Pages and privacy rules are not carried over. So a workflow that Bubble exposed needs a token here,",
            "unless a key guards it, and the Data API serves no type until `settings.data_api` lists it.",
            *(("", *_OF_EVERY_CALL) if self.has_calls else ()),
            *self._gaps(),
            *self._notes(),
            *self._starts(),
        ]
        if self.variables:
            lines += ["", "## Secrets", "", "No value was copied. Set each in the environment, or in `.env`."]
            lines += _table(("variable", "its value in Bubble"), ((f"`{a}`", b) for a, b in self.variables.items()))
        return "\n".join(lines) + "\n"

    def _gaps(self) -> Iterator[str]:
        if self.gaps:
            yield from ("", "## Gaps", "")
            yield "In a workflow, each is a `fail` step, below a comment with Bubble's step. Steps are numbered as in"
            yield "Bubble. `treadle check` counts those that remain."
        for cause, gaps in self.causes:
            yield from ("", f"### {cause.title} ({len(gaps):,})", "", cause.fix)
            yield from _by_text(gaps)

    def _notes(self) -> Iterator[str]:
        for title, lead, is_inferred in (
            ("Inferred", "The export does not say what Bubble does here. Compare these with your app.", True),
            ("To look at", "These work, but not in every way as in Bubble.", False),
        ):
            if notes := [note for note in self.notes if note.text.startswith(INFERRED) is is_inferred]:
                yield from ("", f"## {title}", "", lead, *_by_text(notes))

    def _starts(self) -> Iterator[str]:
        if self.starts:
            yield from ("", "## What the pages start", "")
            yield "Pages need a way in, so each of these workflows has `expose`, even if Bubble did not expose it. Any"
            yield "full token can start them as any user, so give other callers limited tokens. Make the pages' token"
            yield from ("with this command, and keep its header private.", "")
            named = (f"--workflow={start.workflow}" for start in self.starts)
            yield from (f"    treadle token create bubble --as-user {shlex.join(named)}", "")
            yield "Replace each action below with the call above it, as an action in the API Connector. Pass each value"
            yield "as JSON, and a thing as its unique id. `Treadle-User` becomes `current user`; a visitor has none."
        for start in self.starts:
            yield from ("", f"### {_cell(start.workflow)}")
            if start.key:
                yield from ("", start.key)
            for call, actions in start.calls().items():
                yield from ("", *(f"    {line}".rstrip() for line in call.splitlines()))
                yield from _table(("where", "event", "step", "passes"), map(self._action, actions))

    def _action(self, action: PageAction) -> tuple[str, ...]:
        passed = {**action.arguments, "(date)": action.at, "(list)": action.for_each, "(interval)": action.interval}
        values = "; ".join(f"{name}: {self._shown(value)}" for name, value in passed.items() if value)
        return self._shown(action.page), self._shown(action.event), str(action.step), values

    def _shown(self, text: object) -> str:
        line = " ".join("".join(c if c.isprintable() else " " for c in self.secrets.hide(str(text))).split())
        return line if len(line) <= LONGEST else f"{line[:LONGEST]}…"


def _by_text(remarks: list[Remark]) -> Iterator[str]:
    places = defaultdict(list)
    for remark in remarks:
        places[remark.text.removeprefix(INFERRED)].append(remark.where)
    return _table(("what", "where"), ((text, "; ".join(each)) for text, each in places.items()))


def _table(heading: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> Iterator[str]:
    yield from ("", f"| {' | '.join(heading)} |", "|---" * len(heading) + "|")
    yield from (f"| {' | '.join(map(_cell, row))} |" for row in rows)


def _cell(text: str) -> str:
    return text.replace("|", "\\|").replace("<", "&lt;").replace("](", "]\\(")
