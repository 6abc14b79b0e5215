"""What was translated, what was not, and what the owner must do."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from treadle.bubble.secrets import Secrets

LONGEST = 400  # characters of a reason


@dataclass(frozen=True, slots=True)
class Remark:
    place: str  # a workflow's name, or words such as "type Task"
    step: int | None  # as Bubble numbers it
    text: str


@dataclass
class Report:
    secrets: Secrets
    types: int = 0
    option_sets: int = 0
    workflows: int = 0
    whole_workflows: int = 0
    steps: int = 0
    translated_steps: int = 0
    gaps: list[Remark] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    def gap(self, place: str, reason: object, step: int | None = None) -> str:
        """Returns the reason as it may be shown."""
        self.gaps.append(Remark(self._shown(place), step, self._shown(reason)))
        return self.gaps[-1].text

    def note(self, place: str, text: str, step: int | None = None) -> None:
        if (note := Remark(self._shown(place), step, self._shown(text))) not in self.notes:
            self.notes.append(note)

    @property
    def summary(self) -> str:
        share = 100 * self.translated_steps // self.steps if self.steps else 100  # rounded down: 100% is all
        return (
            f"Translated {self.translated_steps:,} of {self.steps:,} steps ({share}%). "
            f"Workflows without a gap: {self.whole_workflows:,} of {self.workflows:,}. "
            f"Types: {self.types:,}. Option sets: {self.option_sets:,}."
        )

    def as_json(self) -> dict[str, Any]:
        counts = ("types", "option_sets", "workflows", "whole_workflows", "steps", "translated_steps")
        remarks = {"gaps": [asdict(gap) for gap in self.gaps], "notes": [asdict(note) for note in self.notes]}
        return {**{name: getattr(self, name) for name in counts}, **remarks, "variables": self.variables}

    def as_markdown(self) -> str:
        return "\n".join(self._lines()) + "\n"

    def _lines(self) -> Iterator[str]:
        yield from ("# From Bubble", "", self.summary, "")
        yield "Pages and their workflows are not read. Privacy rules are not carried over: a workflow that Bubble"
        yield "exposed needs a token here, and the Data API serves no type until `settings.data_api` lists it."
        for title, lead, remarks in (
            ("Gaps", "In a workflow, each is a `fail` step. Steps are numbered as in Bubble.", self.gaps),
            ("To look at", "These work, but not in every way as in Bubble.", self.notes),
        ):
            if remarks:
                yield from ("", f"## {title}", "", lead, "", "| where | step | what |", "|---|---|---|")
                yield from (_row(each.place, str(each.step or ""), each.text) for each in remarks)
        if self.variables:
            yield from ("", "## Secrets", "", "No value was copied. Set each in the environment, or in `.env`.", "")
            yield from ("| variable | its value in Bubble |", "|---|---|")
            yield from (_row(f"`{name}`", where) for name, where in self.variables.items())

    def need(self, variable: str) -> None:
        self.variables[variable] = self._shown(self.secrets.variables[variable])

    def _shown(self, text: object) -> str:
        line = " ".join("".join(c if c.isprintable() else " " for c in self.secrets.hide(str(text))).split())
        return line if len(line) <= LONGEST else f"{line[:LONGEST]}…"


def _row(*cells: str) -> str:
    escaped = (cell.replace("|", "\\|").replace("<", "&lt;").replace("](", "]\\(") for cell in cells)
    return f"| {' | '.join(escaped)} |"
