"""Compiles workflows, each after those that it uses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo

from treadle.definition.analysis.cursors import with_cursors
from treadle.definition.analysis.proof import prove_finite
from treadle.definition.compile.compiler import Compiler
from treadle.definition.compile.conversions import key_text
from treadle.definition.compile.declarations import Signature, read_signature
from treadle.definition.compile.endpoints import without_endpoint
from treadle.definition.compile.functions import as_guard, bindings_of, exact_signature, only_step, read_function
from treadle.definition.compile.settings import read_limits
from treadle.definition.compile.steps import StepReader
from treadle.definition.lanes import DEFAULT_QUEUE, read_priority, read_queue
from treadle.definition.model import (
    THING_BEFORE,
    THING_NOW,
    Cron,
    Python,
    Retry,
    Schedule,
    Service,
    Source,
    Step,
    Use,
    Workflow,
)
from treadle.definition.read import scalars
from treadle.definition.read.cron import read_cron
from treadle.definition.read.nodes import AlreadyReported, Mistake, Node, Problems
from treadle.definition.read.source import digest, to_source
from treadle.expression.model import Binding, Expression
from treadle.values.types import YES_NO, Kind, record, thing

MAX_USE_DEPTH = 20

_NEEDS = {"overlap": ("cron",), "catch_up": ("cron",), "per": ("rate", "concurrency")}


@dataclass(frozen=True)
class Compiled:
    """A workflow with the places of its parts, for warnings."""

    workflow: Workflow
    node: Node
    expressions: Sequence[tuple[Node, Expression]]
    is_sound: bool
    use_depth: int

    def place_of(self, step: Step) -> Node:
        return self.node["steps"].items[step.number - 1]


class Workflows:
    """Compiles the workflows in `nodes`. `parameters` has an entry for each workflow that can be scheduled."""

    def __init__(
        self,
        compiler: Compiler,
        zone: ZoneInfo,
        services: Mapping[str, Service],
        nodes: Mapping[str, Node],
        parameters: Mapping[str, Node | None],
        signatures: Mapping[str, Signature] | None = None,
    ) -> None:
        """`signatures` are those that have been read already."""
        self.compiler, self.services, self.nodes, self.parameters = compiler, services, nodes, parameters
        self.zone = zone
        known = signatures or {}
        self.signatures = {name: known.get(name) or self._read_signature(name) for name in parameters}
        self.compiled: dict[str, Compiled] = {}
        self.using: list[str] = []
        self.is_draft = False
        self._draft: Workflows | None = None

    def _read_signature(self, name: str) -> Signature:
        signature, node = read_signature(self.compiler, self.parameters[name]), self.nodes.get(name)
        return exact_signature(self.compiler, node["function"], signature) if node and "function" in node else signature

    def signature(self, name: Node) -> Signature:
        signature = self.compiler.look_up(name.text, self.signatures, name, "a workflow")
        node = self.nodes.get(name.text)
        if node is None:
            return signature
        if node.content is None:
            raise AlreadyReported
        if "trigger" in node:
            raise Mistake(
                name, f"`{name.text}` is a trigger, which only a write starts. Move its steps to another workflow."
            )
        return replace(signature, lost=signature.lost | node.lost)

    def used(self, name: Node) -> Workflow:
        if name.text in self.using:
            circle = " → ".join([*self.using[self.using.index(name.text) :], name.text])
            raise Mistake(name, f"Workflows cannot use each other in a circle: {circle}. For a loop, use `schedule`.")
        if len(self.using) >= MAX_USE_DEPTH or len(self.using) + self.compile(name.text).use_depth > MAX_USE_DEPTH:
            raise Mistake(name, f"Workflows use each other more than {MAX_USE_DEPTH} deep. Schedule one of them.")
        if not self.compiled[name.text].is_sound:
            raise AlreadyReported
        return self.compiled[name.text].workflow

    def item(self, name: Node) -> Workflow | None:
        """Returns a draft of a workflow whose results a `then` reads, and that may be the one being compiled.

        No `then` affects what a workflow returns, so a draft leaves those unread, and so has no items of its own.
        """
        if self.is_draft:
            return None
        self.signature(name)
        if self._draft is None:
            quiet = replace(self.compiler, problems=Problems(), places=None)
            self._draft = Workflows(quiet, self.zone, self.services, self.nodes, self.parameters, self.signatures)
            self._draft.is_draft = True
        if not (draft := self._draft.compile(name.text)).is_sound:
            raise Mistake(name, f"`{name.text}` has a mistake, so its results have no type. Mend that first.")
        return draft.workflow

    def functions(self) -> Mapping[str, Node]:
        return {name: node for name, node in self.nodes.items() if "function" in node}

    def compile(self, name: str) -> Compiled:
        if name not in self.compiled:
            self.using.append(name)
            self.compiled[name] = self._compile(name, self.nodes[name])
            self.using.pop()
        return self.compiled[name]

    def _compile(self, name: str, node: Node) -> Compiled:
        signature, problems = self.signatures[name], self.compiler.problems
        zone = self.compiler.setting(node.get("timezone"), scalars.zone) or self.zone
        compiler = replace(self.compiler, scope=replace(self.compiler.scope, zone=zone), compiled=[])
        compiler = compiler.naming(bindings_of(signature))
        compiler, trigger = _read_trigger(compiler.losing(signature.lost | node.lost), node)
        _check_keys(compiler, node, signature)
        only_when = compiler.with_env().optional(node, "only_when", YES_NO)
        reader, function = StepReader(compiler, self), None
        with problems.at(node):
            if "function" in node:
                function = read_function(compiler, name, node["function"], signature)
            else:
                reader.read(node["steps"])
        steps = (only_step(function),) if function else tuple(reader.steps)
        used = [step.action.workflow for step in steps if isinstance(step.action, Use)]
        used += [self.compiled[s.action.function.name].workflow for s in reader.steps if isinstance(s.action, Python)]
        schedules = frozenset(other for step in steps for other in step.schedules)
        listed = (step.action for step in steps if isinstance(step.action, Schedule) and step.action.results)
        items = [self._draft.compiled[each.start.workflow].workflow for each in listed if self._draft]
        source = self._source(name, used, items, schedules)
        per, once_per = _read_key(compiler, node.get("per")), _read_key(compiler, node.get("once_per"))
        returned = record(reader.returns, ("workflows", name, "steps", "*", "return")) if reader.returns else None
        workflow = Workflow(
            name=name,
            version=digest(source),
            source=source,
            parameters=signature.parameters,
            steps=steps,
            returns=function.returns if function else returned,
            only_when=only_when and as_guard(compiler, only_when),
            zone=zone,
            count_runs=prove_finite(name, signature.parameters, only_when, steps),
            max_loops=self.compiler.setting(node.get("max_loops"), scalars.count_or_none),
            budget=self.compiler.setting(node.get("budget"), scalars.amount),
            retry=_read_retry(self.compiler, node.get("retry")),
            limits=read_limits(self.compiler, node),
            per=per,
            once_per=once_per,
            queue=self.compiler.setting(node.get("queue"), read_queue) or DEFAULT_QUEUE,
            priority=self.compiler.setting(node.get("priority"), read_priority) or 0,
            cron=_read_cron(self.compiler, node),
            trigger=trigger,
            schedules=schedules,
            schedules_unknown=function is not None or any(other.schedules_unknown for other in used),
            fields_read=frozenset(_fields_read(compiler.compiled)).union(*(other.fields_read for other in used)),
            function=function,
        )
        if name in schedules and reader.is_sound:
            workflow = with_cursors(workflow)
        use_depth = 1 + max((self.compiled[other.name].use_depth for other in used), default=0)
        return Compiled(workflow, node, compiler.compiled, function is not None or reader.is_sound, use_depth)

    def _source(
        self, name: str, used: Sequence[Workflow], items: Sequence[Workflow], schedules: frozenset[str]
    ) -> Source:
        workflows = {name: to_source(without_endpoint(self.nodes[name]))}
        typing: Source = {}  # the workflows from which a `then` has the type of its results
        for workflow in used:
            workflows |= workflow.source["workflows"]
            typing |= workflow.source.get("items", {})
        for workflow in items:
            typing |= workflow.source["workflows"]
        schedules = schedules.union(*(workflow.source["parameters"] for workflow in (*used, *items)))
        others = {other: self.parameters.get(other) for other in sorted(schedules - workflows.keys())}
        parameters: Source = {other: to_source(node) if node else {"$map": []} for other, node in others.items()}
        return {"name": name, "workflows": workflows, "parameters": parameters} | ({"items": typing} if typing else {})


def _fields_read(expressions: Sequence[tuple[Node, Expression]]) -> Iterator[tuple[str, str]]:
    for _, expression in expressions:
        for term in expression.term.walk():
            if term.op == "field" and (owner := term.operands[0].type.single).kind is Kind.THING:
                yield owner.name, term.detail


def _check_keys(compiler: Compiler, node: Node, signature: Signature) -> None:
    add = compiler.problems.add
    for key, needed in _NEEDS.items():
        if key in node and not any(other in node for other in needed) and not node.lost:
            add(node[key], f"`{key}` does nothing without `{'` or `'.join(needed)}`. Add that, or remove `{key}`.")
    if "cron" in node and "trigger" in node:
        add(node["trigger"], "A workflow has `cron` or `trigger`, not both. Make two, which `use` a third.")
    elif "trigger" in node and node.section("parameters"):
        add(node["parameters"], "A trigger has no parameters. Remove them, and read `thing before` and `thing now`.")
    elif "cron" in node:
        for name, parameter in signature.parameters.items():
            if parameter.required:
                add(
                    node["parameters"][name].lacking("default"),
                    f"A cron tick has no value for `{name}`. Give it a `default`.",
                )


def _read_trigger(compiler: Compiler, node: Node) -> tuple[Compiler, str | None]:
    if "trigger" not in node:
        return compiler.losing([THING_BEFORE, THING_NOW] if node.lost else []), None
    with compiler.problems.at(node["trigger"]):
        name = compiler.look_up(node["trigger"].text, compiler.scope.schema.types, node["trigger"], "a type").name
        return compiler.naming({key: Binding(key, thing(name)) for key in (THING_BEFORE, THING_NOW)}), name
    return compiler.losing([THING_BEFORE, THING_NOW]), None


def _read_key(compiler: Compiler, node: Node | None) -> Expression | None:
    if node is not None:
        with compiler.problems.at(node):
            return key_text(as_guard(compiler, compiler.expression(node)))
    return None


def _read_retry(compiler: Compiler, node: Node | None) -> Retry | None:
    if node is None:
        return None
    usual = Retry()
    attempts = compiler.setting(node if isinstance(node.content, str) else node.get("attempts"), scalars.count)
    backoff = compiler.setting(node.get("backoff"), scalars.duration)
    longest = compiler.setting(node.get("max_backoff"), scalars.duration)
    if backoff and longest and longest < backoff:
        compiler.problems.add(node["max_backoff"], "`max_backoff` is shorter than `backoff`. Make it at least as long.")
    backoff = backoff or min(usual.backoff, longest or usual.backoff)
    return Retry(attempts or usual.attempts, backoff, longest or max(usual.max_backoff, backoff))


def _read_cron(compiler: Compiler, node: Node) -> Cron | None:
    line = compiler.setting(node.get("cron"), read_cron)
    # The grammar allows only the choices.
    choices: dict[str, Any] = {key: node[key].content for key in ("overlap", "catch_up") if key in node}
    return Cron(line, **choices) if line else None
