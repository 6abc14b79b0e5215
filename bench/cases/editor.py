"""After an edit, checking a draft and completing an expression take little longer with 500 workflows than with 5.

Both apps are one file of groups of five workflows: a cron that runs a second on a list, a third that the second uses, a
loop, and one that calls an API. Each group schedules the next, and a trigger watches a type. The clock runs from the
file's new text until the problems and warnings are known, or from then until the completions are. It uses no database.
"""

import itertools
import statistics
import time

from report import Figure

from treadle.editing.checking.checker import Checker
from treadle.editing.checking.fields import field_at
from treadle.editing.edits import Edit
from treadle.editing.text.app_files import AppFiles

SIZES = (5, 500)
EDITS = 15  # of each kind in a round

HEAD = """\
services:
  crm: {url: "https://crm.example.com"}
types:
  Task:
    name: text
    rank: {type: number, index: yes}
    owner: User
  Log: {line: text}
workflows:
  watch:
    trigger: Log
    only_when: thing now's line is "0"
    steps:
      - email: {to: ops@example.com, subject: "${thing now's line}"}
"""
GROUP = """\
  nightly_N:
    cron: 0 2 * * *
    steps:
      - schedule: score_N
        for_each: search for Task(rank > N)
        with:
          task: ${this}
  score_N:
    parameters:
      task: Task
    steps:
      - use: note_N
        with:
          line: Scoring ${task's name}
      - change: task
        set:
          rank: ${this's rank + 1}
        only_when: task's owner is not empty
  note_N:
    parameters:
      line: text
    steps:
      - create: Log
        set:
          line: ${line:trimmed}
  count_N:
    parameters:
      i: {type: number, default: 1}
    steps:
      - schedule: sync_N
      - schedule: count_N
        with:
          i: ${i + 1}
        only_when: i < 100
  sync_N:
    steps:
      - http: {service: crm, url: /N, returns: {name: text}}
        as: reply
      - schedule: count_NEXT
        only_when: reply's name is "more"
"""
SCORE = ("workflows", "score_0", "steps")
FIELD, TYPED = (*SCORE, 1, "set", "rank"), "${search for Task(owner = task's owner):"

KINDS = {
    "an expression": lambda edit, n: edit.set(FIELD, f"${{this's rank + {n}}}"),
    "a new step that schedules": lambda edit, n: edit.insert((*SCORE, 2), {"schedule": "count_0", "after": f"{n}s"}),
    "a new workflow": lambda edit, n: edit.set(("workflows", f"new_{n}"), {"steps": [{"schedule": "count_0"}]}),
    "a trigger's condition": lambda edit, n: edit.set(
        ("workflows", "watch", "only_when"), f'thing now\'s line is "{n}"'
    ),
    "a new field": lambda edit, n: edit.set(("types", "Task", f"field_{n}"), "date"),
}


def measure(setting):
    apps, numbers = [_App(size) for size in SIZES], itertools.count(1)
    for kind, change in KINDS.items():
        rounds = []
        for _ in setting.rounds:
            samples = [[app.times(change, next(numbers)) for app in apps] for _ in range(3 if setting.quick else EDITS)]
            rounds.append(
                [[statistics.median(times) for times in zip(*own, strict=True)] for own in zip(*samples, strict=True)]
            )
        for index, what in enumerate(("checking", "completion")):
            small, large = (
                Figure.median(f"{kind}: {what}, {size} workflows", [each[place][index] for each in rounds], " ms")
                for place, size in enumerate(SIZES)
            )
            yield from (small, large, Figure(f"{kind}: growth of {what}", large.value / small.value, "x"))


class _App:
    def __init__(self, size):
        groups = [GROUP.replace("NEXT", str(n + 1)).replace("N", str(n)) for n in range(size // 5)]
        groups[-1] = groups[-1].partition("      - schedule: count_" + str(len(groups)))[0]
        self.files, self.checker = AppFiles().with_texts({"app.yaml": HEAD + "".join(groups)}), Checker()

    def times(self, change, number):
        """Returns the milliseconds of a check after one edit, and of the completion that follows it."""
        self.checker.check(self.files)
        change(edit := Edit(self.files), number)
        began = time.perf_counter()
        checked = self.checker.check(self.files.with_texts(edit.files.texts))
        between = time.perf_counter()
        field = field_at(checked, FIELD)
        field.read(TYPED)
        offers = field.offers(TYPED, len(TYPED))
        ended = time.perf_counter()
        assert checked.is_sound, checked.problems
        assert "first item" in [each.label for each in offers]
        return 1000 * (between - began), 1000 * (ended - between)
