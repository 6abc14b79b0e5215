"""Carries all stored work over to new names: runs, what they will start, their results, and their guards."""

from functools import partial

from treadle.definition.naming.new_names import TYPES, WORKFLOWS
from treadle.engine.deploy.renamed_runs import RenamedRuns
from treadle.engine.deploy.unfollowed import require_followed
from treadle.engine.state.renamed_signals import with_renames
from treadle.store import Transaction
from treadle.store.auth.key_scopes import KeyScopes
from treadle.store.records import Then
from treadle.store.renaming import Renaming
from treadle.values.types import Value


def carry_work(tx: Transaction, renamed: RenamedRuns) -> None:
    """It needs a sole write. Each part reads rows by their old names, so the names of workflows change last."""
    if not (names := renamed.names):
        return
    store, workflows, renamed.stores_lists = Renaming(tx), renamed.before.workflows, True
    store.close_starts()
    require_followed(tx, renamed)
    keys = renamed.signal_keys  # while the runs still have their old versions

    def result(workflow: str, value: Value) -> Value:
        return renamed.value(value, workflows[workflow].returns if workflow in workflows else None)

    def undo(then: Then, step_result: Value) -> tuple[Then, Value]:
        return renamed.then(then), renamed.step_result(then, step_result)

    store.runs(renamed.run)
    store.history(renamed.version, renamed.changes_values, renamed.run)
    store.thens(renamed.then, names.workflow)
    store.undos(undo)
    store.flow_steps(renamed.flow_step)
    store.results([name for name, each in workflows.items() if renamed.translation(each.returns)], result)
    store.signal_renames(partial(with_renames, names=names))
    if keys.changes:
        store.signal_keys(keys.renamed)
    for name, form in renamed.forms("once_per"):
        if form.changes:
            store.once_values(name, partial(renamed.form, name, "once_per"))
    store.limiters(renamed.limiter)
    store.workflows(names.within(WORKFLOWS))
    store.tokens(names.workflow, partial(names.of, TYPES))
    KeyScopes(tx).follow(names.within(WORKFLOWS), names.within(TYPES))
    for version, content in renamed.versions.items():
        tx.versions.add(version, content.source["name"], content)
