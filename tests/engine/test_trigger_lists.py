"""What a trigger sees of long lists, which are stored with its run only if it can read them."""

import pytest

from treadle.store.codec import Sample

APP = """
    types:
      Doc:
        Owner's tags: list of text
      Note: {count: number}
    shapes:
      Box: {doc: Doc}
    workflows:
      make:
        parameters: {tags: list of text}
        steps:
          - {create: Doc, set: {Owner's tags: "${tags}"}}
      grow:
        steps:
          - {change: search for Doc, add: {Owner's tags: extra}}
      count:
        parameters: {box: Box}
        steps:
          - {create: Note, set: {count: "${box's doc's `Owner's tags`:count}"}}
      watch:
        trigger: Doc
        only_when: thing before is not empty and "a" is not "b"
        steps: STEPS
"""
TAGS = [f"tag{number}" for number in range(20)]


def note(doc):
    return f"""{{create: Note, set: {{count: "${{{doc}'s `Owner's tags`:count}}"}}}}"""


@pytest.mark.parametrize(
    ("steps", "count"),
    [
        (note("thing before"), 20),
        (note("thing now"), 21),
        (note("[thing before]"), 20),
        (f"{{let: thing before, as: old}}, {note('old')}", 20),
        ("{use: count, with: {box: {doc: '${thing before}'}}}", 20),
        ("{schedule: count, with: {box: {doc: '${thing before}'}}}", 21),
    ],
    ids=["before", "now", "in a list", "let", "use", "scheduled"],
)
def test_a_long_list_is_as_it_was_wherever_the_run_reads_it(start, steps, count):
    h = start(APP.replace("STEPS", f"[{steps}]"))
    h.run("make", tags=TAGS)
    h.run("grow")
    assert h.eval("search for Note's count") == [count]


def test_a_list_that_was_not_kept_is_never_read_as_it_is_today(start):
    h = start(APP.replace("STEPS", "[{fail: Not yet}]"))
    h.run("make", tags=TAGS)
    job = h.run("grow").job
    [run] = h.runs("failed")
    assert type(h.app.run(run.run).arguments["thing before"].fields["Owner's tags"]) is Sample
    h.edit("{fail: Not yet}", note("thing before"))
    h.app.retry([job])
    h.work()
    assert "`Owner's tags` was not kept" in h.runs("failed")[0].error
    assert h.eval("search for Note:count") == 0
