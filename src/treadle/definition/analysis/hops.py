"""Which workflows can start which, as far as the app's files say. The engine's guards and `check` both go by it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from treadle.definition.analysis.may_trigger import may_fire
from treadle.definition.model import Change, Copy, Create, Delete, Loops, Recur, Schedule, Step, Workflow
from treadle.values.types import Kind


@dataclass(frozen=True, slots=True, eq=False)
class Hop:
    """A way in which a step starts runs of `target`."""

    target: str
    kind: Literal["schedule", "then", "trigger"]
    owner: Workflow  # has the step, and may be one that the running workflow uses
    step: Step

    @property
    def on_a_list(self) -> bool:
        """Returns whether the step can start several runs this way."""
        match self.step.action:
            case Schedule(for_each=items) | Create(for_each=items):
                return items is not None and self.kind != "then"
            case Change(target=target) | Delete(target=target) | Copy(target=target):
                return target.type.kind is Kind.LIST
        return False


def find_hops(workflows: Mapping[str, Workflow]) -> dict[str, list[Hop]]:
    """Returns each workflow's hops, with those of the workflows that it uses."""
    triggers = [each for each in workflows.values() if each.trigger]
    return {
        # A trigger's own writes fire no triggers.
        name: [
            hop
            for part in sorted(each.source["workflows"])
            for hop in _own_hops(workflows[part], () if each.trigger else triggers)
        ]
        for name, each in workflows.items()
    }


def find_loops(workflows: Mapping[str, Workflow], hops: Mapping[str, list[Hop]]) -> Loops:
    reach = {name: frozenset(routes(hops, name)) for name in workflows}
    python = {name for name, each in workflows.items() if each.schedules_unknown}
    recurring = (step.action for each in workflows.values() for step in each.steps if isinstance(step.action, Recur))
    return Loops(
        reach,
        unknown=frozenset(name for name in workflows if name in python or reach[name] & python),
        ticking=frozenset(
            {name for name, each in workflows.items() if each.cron}
            | {action.workflow for action in recurring if action.every != "none"}
        ),
    )


def routes(hops: Mapping[str, list[Hop]], start: str) -> dict[str, str]:
    """Returns every workflow that one leads to, with the workflow before it on the shortest way there."""
    before: dict[str, str] = {}
    queue = [start]
    for name in queue:
        for hop in hops[name]:
            if hop.target not in before:
                before[hop.target] = name
                queue.append(hop.target)
    return before


def _own_hops(workflow: Workflow, triggers: Iterable[Workflow]) -> Iterator[Hop]:
    for step in workflow.steps:
        yield from (Hop(each.name, "trigger", workflow, step) for each in triggers if may_fire(step.action, each))
        if isinstance(schedule := step.action, Schedule):
            yield Hop(schedule.start.workflow, "schedule", workflow, step)
            if schedule.then:
                yield Hop(schedule.then.workflow, "then", workflow, step)
