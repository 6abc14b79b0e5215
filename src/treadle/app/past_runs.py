"""A past run as the editor takes it, for a preview or a trial: with any secrets that it holds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from treadle.app.dashboard.runs import argument_types
from treadle.app.view import View
from treadle.definition.model import Step
from treadle.engine.deploy.following import DataChange, new_names
from treadle.engine.deploy.renamed_runs import RenamedRuns
from treadle.engine.state.deployment import Hold
from treadle.errors import TreadleError
from treadle.store.codec import Sample, Snapshot
from treadle.store.queries.listings import Listings, RunFilter
from treadle.store.records import number_in, run_name
from treadle.store.trace import DONE
from treadle.values.dates import from_millis
from treadle.values.lists import ListView
from treadle.values.types import Value, ValueType


@dataclass(frozen=True, slots=True)
class PastRun:
    """It has no types and no results if its version no longer fits the app."""

    name: str
    workflow: str
    arguments: Mapping[str, Value]
    types: Mapping[str, ValueType]
    results: Mapping[str, tuple[Step, Value]]  # by key, those that history has kept whole
    user: str | None
    due: datetime

    def detached(self) -> PastRun:
        """Returns it with the lists in its arguments read, so that they outlast the view."""
        return replace(self, arguments=_detached(dict(self.arguments)))


class PastRunView(View):
    def past_run(self, name: str, pending: Sequence[DataChange] = ()) -> PastRun:
        """Returns a run with the names that a draft's `pending` renames will give it."""
        unit, tx, number = self._unit, self._unit.tx, number_in(name, "run") or 0
        if not (run := tx.queue.find(number, lock=False) or tx.history.find(number)):
            raise TreadleError(f"There is no run `{name}`. It may have left the history.")
        run, steps = run.single(number), {}
        with suppress(Hold):
            steps = {step.key: step for step in unit.deployment.workflow(tx, run.version).steps}
        done = (each for each in run.trace.entries() if each.outcome == DONE and each.path in steps)
        types, user = argument_types(unit, run.version), unit.job(run.job).user_id
        renamed = RenamedRuns(tx, self.definition, self.definition, new_names(self.definition, None, pending))
        results = {
            each.path: (steps[each.path], renamed.value(each.result, steps[each.path].result))
            for each in done
            if _is_whole(each.result)
        }
        arguments = renamed.arguments(run.workflow, run.arguments, {key: str(each) for key, each in types.items()})
        types = {renamed.names.parameter(run.workflow, key): each for key, each in types.items()}
        workflow = renamed.names.workflow(run.workflow)
        return PastRun(run_name(number), workflow, arguments, types, results, user, from_millis(run.due))

    def latest_run(self, workflow: str, pending: Sequence[DataChange] = ()) -> PastRun | None:
        """Returns a live workflow's latest run, if it has had one lately."""
        found = Listings(self._unit.tx).runs(RunFilter(workflow), None, 1).items
        return self.past_run(run_name(found[0].id), pending) if found else None


def _is_whole(value: Value) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ()
    return not isinstance(value, Sample) and all(map(_is_whole, parts))


def _detached(value: Value) -> Value:
    if isinstance(value, Snapshot):
        return Snapshot.of(value, _detached(value.fields))
    if isinstance(value, dict):
        return {name: _detached(each) for name, each in value.items()}
    return tuple(map(_detached, value)) if isinstance(value, tuple | ListView) else value
