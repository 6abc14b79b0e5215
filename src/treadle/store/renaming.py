"""Reads and rewrites the rows that hold an app's names, a page at a time. Rewriting needs a sole write."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from treadle.store.auth.tokens import Tokens
from treadle.store.backends.base import Row
from treadle.store.backends.dialect import listed
from treadle.store.backends.errors import StartsOpen
from treadle.store.codec import encode
from treadle.store.queue import flow_steps, idempotency, runs
from treadle.store.queue.flow_steps import FlowStep
from treadle.store.records import FanOut, Run, Then, number_in
from treadle.store.trace import Trace
from treadle.store.transaction import Transaction
from treadle.values.types import BUILT_IN_FIELDS, Kind, Value

Rename = Callable[[str], str]
OfWorkflow = Callable[[str, Value], Value]  # takes a workflow's old name

PAGE = 200
_MOVED = "\x1frenamed "  # begins a new key until all the old ones have gone, since two may swap
_UNFINISHED = f"EXISTS (SELECT 1 FROM {runs.TABLE} WHERE last = run)"
_IN_LIVE_JOB = "IN (SELECT id FROM treadle_job WHERE root IN (SELECT root FROM treadle_queue))"
# Where unfinished work keeps values: what a person calls the place, the table, its columns, and which rows count.
_VALUES = (
    ("An unfinished run", runs.TABLE, ("arguments", "spread", "checkpoint"), "TRUE"),
    ("An unfinished run", "treadle_start", ("arguments",), "TRUE"),
    ("An unfinished flow's step", flow_steps.TABLE, ("result",), _UNFINISHED),
    ("An unfinished job", "treadle_job", ("afterwards", "result"), f"id {_IN_LIVE_JOB}"),
    ("An unfinished job", "treadle_history", ("result",), f"job {_IN_LIVE_JOB}"),
    ("An undo", "treadle_undo", ("start", "result"), "TRUE"),
    ("A result that `once_per` keeps", "treadle_once", ("result",), "TRUE"),
    ("A result that `once_per` keeps", "treadle_job", ("result",), "id IN (SELECT job FROM treadle_once)"),
    ("A list of a run or of history", "treadle_list", ("items",), "TRUE"),
)


class Renaming:
    def __init__(self, tx: Transaction) -> None:
        self._tx, self._journal, self._decode = tx, tx.journal, tx.codec.decode

    def used_values(self, workflow: str) -> Iterator[str]:
        return (value for (value,) in self._pages("treadle_once", ["value"], [], "workflow = ?", [workflow]))

    def keys_of_runs(self) -> Iterator[str]:
        return (key for _, key in self._pages(runs.TABLE, ["last"], ["key"], "key IS NOT NULL", []))

    def keys_of_signals(self) -> Iterator[str]:
        """Yields those that have been sent, and then those that runs wait for."""
        tables = "treadle_signal", "treadle_wait"
        return (key for table in tables for (key,) in self._pages(table, ["key"], [], "TRUE", []))

    def limiter_names(self) -> Iterator[str]:
        """Yields those that have a state, and then those at which runs have a place."""
        for table, column in ("treadle_gate", "name"), ("treadle_holder", "gate"), (runs.TABLE, "holds"):
            yield from (name for (name,) in self._pages(table, [column], [], f"{column} IS NOT NULL", []))

    def started_by_calls(self) -> Iterator[tuple[int, str]]:
        """Yields each job whose call may be tried again, with the workflow of each start that its calls have made."""
        source, find = self._journal.source, self._journal.dialect.find_text
        unfinished = f"SELECT job FROM {source(runs.TABLE)}"
        where = f"{find}(digest, ' ') > 0 AND job IN ({unfinished})"  # a request's key has no space
        for _, job, outcome in self._pages(idempotency.TABLE, ["digest"], ["job", "outcome"], where, []):
            if started := self._tx.jobs.find(number_in(self._decode(outcome)[0], "job") or 0, lock=False):
                yield job, started.workflow

    def place_of_json(self, json: str) -> str | None:
        """Returns, in words, where unfinished work or a thing has a text with this piece of JSON in it."""
        catalog, find = self._tx.catalog, self._journal.dialect.find_text
        places = [(*each, encode(json)[1:-1]) for each in _VALUES]
        for column in (each for name in catalog.types() for each in catalog.columns(name).values()):
            if column.kind is Kind.TEXT and column.field not in BUILT_IN_FIELDS:
                is_json = f"substr({column.cell}, 1, 1) IN ('{{', '[', '\"')"
                places.append((f"{column.type_name}'s `{column.field}`", column.table, (column.cell,), is_json, json))
        for place, table, columns, where, text in places:
            found = " OR ".join(f"{find}({name}, ?) > 0" for name in columns)
            if self._journal.value(
                f"SELECT 1 FROM {table} WHERE ({found}) AND {where} LIMIT 1", *[text] * len(columns)
            ):
                return place
        return None

    def close_starts(self) -> None:
        """Keeps out plain starts, which a sole write lets in. Workers must read anew those whose calls are out."""
        connection = self._journal.connection
        if not connection.backend.close_starts(connection):
            raise StartsOpen(f"{connection.place}: a rename must wait for a start that is not committed. Try again.")
        self._tx.state.layout += 1  # outdates what processes know of renames
        for worker in self._journal.column("SELECT DISTINCT worker FROM treadle_start WHERE worker IS NOT NULL"):
            self._tx.expand_start("worker", worker)

    def runs(self, change: Callable[[Run], None]) -> None:
        """Has a function change every unfinished run in place."""

        def of_run(*row: Any) -> Sequence[Any]:
            change(run := self._tx.queue.record(row))
            return runs.COLUMNS.row(run)

        def of_start(workflow: str, version: str, arguments: str) -> Sequence[Any]:
            change(run := Run(0, 0, 0, workflow, version, self._decode(arguments), 0, 0))
            return run.workflow, run.version, encode(run.arguments)

        self._rewrite(runs.TABLE, ["last"], runs.COLUMNS.names, of_run)
        self._rewrite("treadle_start", ["job"], ["workflow", "version", "arguments"], of_start)

    def history(self, version: Rename, changes_values: Callable[[str], bool], change: Callable[[Run], None]) -> None:
        """Moves finished runs to their new versions. It reads only those of a version that `changes_values`."""

        def of_run(arguments: str, trace: str, fan_out: str | None, workflow: str, old: str) -> Sequence[Any]:
            run = Run(0, 0, 0, workflow, old, self._decode(arguments), 0, 0, trace=Trace(self._decode(trace)))
            run.fan_out = self._decode(fan_out, FanOut) if fan_out else None
            change(run)
            return encode(run.arguments), encode(run.trace.copy()), run.fan_out and encode(run.fan_out)

        versions = self._journal.column("SELECT DISTINCT version FROM treadle_history")
        if read := [*filter(changes_values, versions)]:
            where, columns = f"version {self._journal.dialect.among_texts}", ["arguments", "trace", "spread"]
            self._rewrite("treadle_history", ["last"], columns, of_run, where, ["workflow", "version"], [listed(read)])
        self._replace("treadle_history", "version", {old: new for old in versions if (new := version(old)) != old})

    def tokens(self, workflow: Rename, type_name: Rename) -> None:
        tokens = Tokens(self._tx)
        for token in tokens.all():
            if old := token.limits:
                workflows, types = tuple(map(workflow, old.workflows)), tuple(map(type_name, old.types))
                tokens.set_limits(token.name, replace(old, workflows=workflows, types=types))

    def thens(self, change: Callable[[Then], Then], workflow: Rename) -> None:
        def of_job(then: str | None, forked: str | None) -> Sequence[Any]:
            then = then and encode(change(self._decode(then, Then)))
            return then, forked and encode([*map(workflow, self._decode(forked))])

        where = "afterwards IS NOT NULL OR multiplying IS NOT NULL"
        self._rewrite("treadle_job", ["id"], ["afterwards", "multiplying"], of_job, where)

    def undos(self, change: Callable[[Then, Value], tuple[Then, Value]]) -> None:
        """`change` takes an undo with its step's result."""

        def of_undo(start: str, result: str | None) -> Sequence[Any]:
            then, value = change(self._decode(start, Then), self._decode(result))
            return encode(then), result and encode(value)

        self._rewrite("treadle_undo", ["root", "number"], ["start", "result"], of_undo)

    def flow_steps(self, change: Callable[[FlowStep, str], None]) -> None:
        """Has a function change each step of an unfinished flow in place. It also takes the workflow of a `do`."""

        def of_step(*row: Any) -> Sequence[Any]:
            change(step := FlowStep(*row[:-1]), row[-1])
            return flow_steps.COLUMNS.row(step)

        workflow = "coalesce((SELECT workflow FROM treadle_job WHERE id = job), name)"
        self._rewrite(flow_steps.TABLE, ["run", "number"], flow_steps.COLUMNS.names, of_step, _UNFINISHED, [workflow])

    def results(self, workflows: Collection[str], change: OfWorkflow) -> None:
        """Changes the results of some workflows wherever they are kept for later."""

        def of_result(result: str, workflow: str) -> Sequence[Any]:
            return [encode(change(workflow, self._decode(result)))]

        where = f"result IS NOT NULL AND workflow {self._journal.dialect.among_texts}"
        for table, key in ("job", ["id"]), ("history", ["last"]), ("once", ["workflow", "value"]):
            if workflows:
                self._rewrite(f"treadle_{table}", key, ["result"], of_result, where, ["workflow"], [listed(workflows)])

    def signal_renames(self, change: Callable[[str | None], str | None]) -> None:
        """`change` takes the renames that some signals have."""
        noted = self._journal.column("SELECT DISTINCT renames FROM treadle_signal WHERE renames IS NOT NULL")
        self._replace("treadle_signal", "renames", {old: change(old) or "{}" for old in noted})
        if first := change(None):
            self._journal.execute("UPDATE treadle_signal SET renames = ? WHERE renames IS NULL", first)

    def signal_keys(self, rename: Rename) -> None:
        for table, others in ("signal", []), ("wait", ["run"]), ("delivery", ["id"]):
            self._rename_keys(f"treadle_{table}", "key", others, rename)

    def once_values(self, workflow: str, rename: Rename) -> None:
        self._rename_keys("treadle_once", "value", ["workflow"], rename, workflow)

    def limiters(self, rename: Rename) -> None:
        self._rename_keys("treadle_gate", "name", [], rename)
        for table, others in ("holder", ["run"]), ("place", ["lease"]), ("recheck", []):
            self._rename_keys(f"treadle_{table}", "gate", others, rename)

    def workflows(self, names: Mapping[str, str]) -> None:
        """Renames workflows in jobs, history, recurring work and all else but runs and their `then`s."""
        if not names:
            return
        plain = [(table, "workflow") for table in ("job", "history", "version", "failure")]
        for table, column in *plain, ("job", "budget_of"), ("start", "budget_of"):
            self._replace(f"treadle_{table}", column, names)

        def rename(name: str) -> str:
            return names.get(name, name)

        for table, others in ("once", ["value"]), ("schedule", ["thing"]), ("alert", []):
            self._rename_keys(f"treadle_{table}", "workflow", others, rename)
        counts = ["done", "failed", "workload"]
        self._rename_keys("treadle_tally", "workflow", ["span", "start", "writer"], rename, summed=counts)

    def _replace(self, table: str, column: str, names: Mapping[str, str]) -> None:
        if names:
            self._journal.execute(
                f"UPDATE {table} SET {column} = CASE {column} {'WHEN ? THEN ? ' * len(names)} END "
                f"WHERE {column} {self._journal.dialect.among_texts}",
                *(*chain.from_iterable(names.items()), listed(names)),
            )

    def _rewrite(
        self,
        table: str,
        key: Sequence[str],
        columns: Sequence[str],
        change: Callable[..., Sequence[Any]],
        where: str = "TRUE",
        also: Sequence[str] = (),
        values: Sequence[Any] = (),
    ) -> None:
        """Replaces some columns by what `change` makes of them, and of the cells `also`."""
        sets, found = ", ".join(f"{name} = ?" for name in columns), " AND ".join(f"{name} = ?" for name in key)
        for row in self._pages(table, key, [*columns, *also], where, values):
            own, cells = row[: len(key)], row[len(key) :]
            if (changed := tuple(change(*cells))) != tuple(cells[: len(columns)]):
                self._journal.write(table, f"UPDATE {table} SET {sets} WHERE {found}", (*changed, *own))

    def _pages(
        self, table: str, key: Sequence[str], columns: Sequence[str], where: str, values: Sequence[Any]
    ) -> Iterator[Row]:
        """Yields the rows in the order of a key. With no other columns, it yields each value of the key once."""
        order, past, last = ", ".join(key), "", list[Any]()
        select = f"SELECT {'' if columns else 'DISTINCT'} {', '.join([*key, *columns])} FROM {table} WHERE ({where})"
        qualified = ", ".join(f"{table}.{name}" for name in key)
        while rows := self._journal.query(f"{select} {past} ORDER BY {qualified} LIMIT {PAGE}", *values, *last):
            yield from rows
            past, last = f"AND ({order}) > ({', '.join('?' * len(key))})", list(rows[-1][: len(key)])

    def _rename_keys(
        self,
        table: str,
        column: str,
        others: Sequence[str],
        rename: Rename,
        workflow: str | None = None,
        summed: Sequence[str] = (),
    ) -> None:
        """Renames one column of a key whose `others` stay. A row takes the place of any that has its new key."""
        journal, has_moved = self._journal, False
        where, values = ("TRUE", []) if workflow is None else ("workflow = ?", [workflow])
        for (old,) in self._pages(table, [column], [], where, values):
            if not old.startswith(_MOVED) and (new := rename(old)) != old:
                sql, has_moved = f"UPDATE {table} SET {column} = ? WHERE {column} = ? AND {where}", True
                journal.write(table, sql, (_MOVED + new, old, *values))
        if not has_moved:
            return
        same = "".join(f" AND other.{name} = {table}.{name}" for name in others)
        is_moved, new = f"substr({column}, 1, {len(_MOVED)}) = ?", f"substr({table}.{column}, {len(_MOVED) + 1})"
        for name in summed:
            earlier = f"SELECT {name} FROM {table} AS other WHERE other.{column} = {new}{same}"
            journal.execute(f"UPDATE {table} SET {name} = {name} + coalesce(({earlier}), 0) WHERE {is_moved}", _MOVED)
        taken = f"SELECT 1 FROM {table} AS other WHERE other.{column} = ? || {table}.{column}{same}"
        journal.execute(f"DELETE FROM {table} WHERE EXISTS ({taken})", _MOVED)
        journal.execute(f"UPDATE {table} SET {column} = {new} WHERE {is_moved}", _MOVED)
