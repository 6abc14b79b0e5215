"""Finds stored text that may have been made from a name, and that cannot follow its rename. It only reads."""

import json
from collections.abc import Iterator
from itertools import chain

from treadle.engine.deploy.renamed_runs import RenamedRuns
from treadle.engine.execute.limits import key_of_limiter
from treadle.engine.state.guards import COPY_KEY
from treadle.errors import TreadleError, quoted
from treadle.store import Transaction
from treadle.store.records import job_name
from treadle.store.renaming import Renaming

_AS_KEY = "may have been made from a name that changes, in a way that Treadle cannot follow"
_RISK = "Work could then be skipped or done twice."
_WAY_OUT = "Keep the name, or first make such text from something that stays, such as an option's attribute."


def unfollowed(tx: Transaction, renamed: RenamedRuns) -> str | None:
    """Returns where the first such text is, with the risk and the way out."""
    store = Renaming(tx)
    of_calls = _of_calls(store, renamed) if renamed.names and renamed.has_functions else ()
    return next(chain(_of_values(store, renamed) if renamed.old_names else (), of_calls), None)


def require_followed(tx: Transaction, renamed: RenamedRuns) -> None:
    if not renamed.keeps_text and (problem := unfollowed(tx, renamed)):
        raise TreadleError(
            f"{problem} Nothing was changed. If all such text is right as it is, run `treadle rename` with --keep-text."
        )


def _of_calls(store: Renaming, renamed: RenamedRuns) -> Iterator[str]:
    """A later attempt at a call knows its earlier starts by a hash of their workflows and arguments."""
    for job, name in store.started_by_calls():
        workflow = renamed.before.workflows.get(name)
        parameters = workflow.parameters.items() if workflow else ()
        if renamed.names.workflow(name) != name or any(
            renamed.names.parameter(name, key) != key or renamed.translation(each.type) for key, each in parameters
        ):
            yield (
                f"A call in {job_name(job)} has started `{name}`, and would not know that start under the new names if "
                f"it were tried again. {_RISK} Let that job end first, or cancel it."
            )


def _of_values(store: Renaming, renamed: RenamedRuns) -> Iterator[str]:
    for name, form in renamed.forms("once_per"):
        for value in filter(form.is_in_doubt, store.used_values(name)):
            yield f"The `once_per` of `{name}` has used {quoted(value)}, which {_AS_KEY}. {_RISK} {_WAY_OUT}"
    for key in store.keys_of_runs():
        if not key.startswith(COPY_KEY) and renamed.run_keys.is_in_doubt(key):
            yield f"The `key` {quoted(key)} {_AS_KEY}. {_RISK} Let the runs with such keys end first, or cancel them."
    for key in filter(renamed.signal_keys.is_in_doubt, store.keys_of_signals()):
        yield f"The signal's key {quoted(key)} {_AS_KEY}. A run could then get the wrong signal, or none. {_WAY_OUT}"
    forms = dict(renamed.forms("per"))
    for name, key in filter(None, map(key_of_limiter, store.limiter_names())):
        if name in forms and forms[name].is_in_doubt(key):
            yield f"The `per` of `{name}` counts {quoted(key)}, which {_AS_KEY}. Its limit could be passed. {_WAY_OUT}"
    for name in renamed.old_names if renamed.has_functions else ():
        if place := store.place_of_json(json.dumps(name, ensure_ascii=False)):
            yield (
                f"{place} has `{name}` in JSON text, as Python stores a dataclass, a dict or a set. That cannot follow "
                "a rename, and could be read as something else. Keep the name, or wait until no such value is needed."
            )
