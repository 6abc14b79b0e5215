"""Makes a draft the app's files and the current app, with its changes to stored data. It does all of that, or none."""

from contextlib import suppress
from dataclasses import dataclass, field

from treadle.app import Engine, edited
from treadle.app.edited import Forecast
from treadle.app.model import StoreError
from treadle.definition.model import Definition
from treadle.editing.checking.checker import Checker
from treadle.editing.drafts.draft import Draft
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.disk import Conflict
from treadle.errors import TreadleError


@dataclass(frozen=True)
class Plan:
    """What making a draft live would do."""

    revision: int
    forecast: Forecast = field(default_factory=Forecast)
    refusal: str | None = None  # why there is no forecast

    @property
    def is_ready(self) -> bool:
        return not self.refusal and all(effect.tag != "blocked" for effect in self.forecast.data)


def describe(draft: Draft, engine: Engine) -> Plan:
    state = draft.state()
    try:
        if state.conflicts:
            raise Conflict(list(state.conflicts))
        definition = _definition(draft, engine, state.files)
        return Plan(state.revision, edited.forecast(engine.database, definition, state.pending))
    except TreadleError as error:
        return Plan(state.revision, refusal=str(error))


def make_live(draft: Draft, engine: Engine, revision: int | None = None, *, upgrade: bool = False) -> list[str]:
    """Returns what became of stored data and waiting runs. Unless its plan is ready, it raises and changes nothing."""
    with draft.going_live(revision) as (state, write):
        definition = _definition(draft, engine, state.files)
        edited.announce(engine.database, definition, state.pending)
        try:
            return edited.deploy_edited(engine.database, definition, state.pending, write, upgrade=upgrade)
        except TreadleError:
            with suppress(StoreError):
                edited.announce(engine.database, None)
            raise


def _definition(draft: Draft, engine: Engine, files: AppFiles) -> Definition:
    return (draft.checker or Checker(engine)).check(files).definition()
