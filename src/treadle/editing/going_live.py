"""Makes a draft the app's files and the current app, with its changes to stored data. It does all of that, or none."""

from collections import Counter
from dataclasses import dataclass, field

from treadle.app import Engine, deploying
from treadle.app.model import Change, HeldRuns
from treadle.definition.model import Definition
from treadle.editing.app_files import AppFiles
from treadle.editing.checking import Checker
from treadle.editing.disk import Conflict
from treadle.editing.draft import Draft
from treadle.errors import TreadleError


@dataclass(frozen=True)
class Plan:
    """What making a draft live would do."""

    revision: int
    changed: tuple[Change, ...] = ()
    held: tuple[HeldRuns, ...] = ()
    outdated: Counter[str] = field(default_factory=Counter)  # the waiting runs that keep older steps, by workflow
    data: tuple[str, ...] = ()  # what becomes of stored data, in sentences
    refusal: str | None = None


def describe(draft: Draft, engine: Engine) -> Plan:
    """Changes nothing. It tries the changes to stored data, if there are any, and takes them back."""
    state = draft.state()
    try:
        if state.conflicts:
            raise Conflict(list(state.conflicts))
        found = deploying.try_edited(engine.database, _definition(draft, engine, state.files), state.pending)
    except TreadleError as error:
        return Plan(state.revision, refusal=str(error))
    return Plan(state.revision, found.report.changed, found.report.held, found.outdated, found.data)


def make_live(draft: Draft, engine: Engine, revision: int | None = None) -> list[str]:
    """Returns what became of stored data. Where `describe` has a refusal, it raises that and changes nothing."""
    with draft.going_live(revision) as (state, write):
        return deploying.deploy_edited(engine.database, _definition(draft, engine, state.files), state.pending, write)


def _definition(draft: Draft, engine: Engine, files: AppFiles) -> Definition:
    return (draft.checker or Checker(engine)).check(files).definition()
