"""/metrics tells what `status` does."""

from prometheus_client.parser import text_string_to_metric_families

from treadle.app.api.view import ApiView
from treadle.web.api.operations import Metrics

APP = """
    workflows:
      tick:
        cron: "0 * * * *"
        steps: [{stop: yes}]
      slow:
        parameters: {n: number}
        rate: 1/m
        steps: [{stop: yes}]
      costly:
        budget: 2
        max_loops: none
        steps: [{schedule: costly}]
"""


def figures(h):
    """Returns the metrics, after checking them against `status`."""
    with h.app.database.view(ApiView) as view:
        families, found = text_string_to_metric_families(Metrics().text(view).decode()), view.status()
    samples = [each for family in families for each in family.samples]
    told = {"_".join([*each.labels.values(), each.name.removeprefix("treadle_")]): each.value for each in samples}
    assert (told["lag_seconds"], told["workers"]) == (found.lag, found.alive)
    for name in "backlog", "at_limits", "held_jobs", "paused_jobs", "paused":
        assert told[name] == getattr(found, name), name
    return told


def test_an_overdue_tick_is_lag_unless_all_work_is_paused(start):
    h = start(APP)
    h.clock.millis += 3_690_000
    assert figures(h)["lag_seconds"] == 90
    h.app.pause(None)
    assert figures(h)["lag_seconds"] == 0


def test_lines_at_limits_and_held_and_paused_jobs(start):
    h = start(APP)
    h.run("slow", ("n", range(5))), h.run("costly"), h.app.pause([h.schedule("tick")])
    h.clock.millis += 70_000
    assert figures(h).items() >= {"lag_seconds": 10, "at_limits": 4, "held_jobs": 1, "paused_jobs": 1}.items()
