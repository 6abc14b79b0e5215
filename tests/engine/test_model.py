"""Any mix of work and commands keeps the books true, does nothing twice, and leaves nothing stuck."""

import random
from collections import Counter
from unittest.mock import patch

import pytest
from support.progress import OUTBOX, counts, notes

from treadle.engine.worker import batch

APP = (
    OUTBOX
    + """
constants: {broken: 3}
types:
  Note: {text: text}
workflows:
  item:
    parameters: {name: text, n: number}
    steps:
      - {create: Note, set: {text: "${name}.${n}"}}
      - {fail: edition 0, only_when: n is broken}
  mail:
    parameters: {name: text, n: number}
    steps:
      - {create: Note, set: {text: "${name}.${n}"}}
      - email: {to: a@example.com, subject: hi, body: hi}
      - {use: item, with: {name: "${name}.sent", n: "${n}"}}
  loop:
    parameters: {name: text, n: {type: number, default: 1}}
    steps:
      - {use: item, with: {name: "${name}", n: "${n}"}}
      - {schedule: loop, with: {name: "${name}", n: "${n + 1}"}, only_when: n < 5}
  report:
    parameters: {name: text}
    steps: [{create: Note, set: {text: "${name}.then"}}]
  list:
    parameters: {name: text}
    steps:
      - schedule: item
        for_each: "[1, 2, 3, 4, 5]"
        with: {name: "${name}", n: "${this}"}
        interval: 1s
        then: {schedule: report, with: {name: "${name}"}}
  mails:
    budget: 6
    parameters: {name: text}
    steps:
      - schedule: mail
        for_each: "[2, 3, 4]"
        with: {name: "${name}", n: "${this}"}
        then: {schedule: report, with: {name: "${name}"}}
  nest:
    parameters: {name: text}
    steps:
      - {schedule: list, for_each: "[1, 2]", with: {name: "${name}.${this}"}}
      - {schedule: loop, with: {name: "${name}.loop"}, then: {schedule: report, with: {name: "${name}"}}}
"""
)
NOTES = {"loop": 5, "list": 6, "mails": 7, "nest": 18}  # that each leaves, once it is through
UNFINISHED = {"waiting", "running", "failed", "held"}


class Chaos:
    def __init__(self, app, seed):
        self.app, self.random = app, random.Random(seed)
        self.workers = [app.worker, app.new_worker()]
        self.started, self.cut, self.frozen, self.edition = {}, set(), {}, 0

    def schedule(self):
        workflow, name = self.random.choice(list(NOTES)), f"j{len(self.started)}"
        self.started[self.app.schedule(workflow, name=name)] = (name, workflow)

    def work(self):
        self.app.clock.millis += self.random.choice([0, 1, 1500])
        with patch.multiple(batch, MOST_RUNS=self.random.randint(1, 6), SECONDS=60):
            self.random.choice(self.workers).step()

    def edit(self):
        self.edition += 1
        text = APP.replace("edition 0", f"edition {self.edition}")
        self.app.write(text.replace("broken: 3", f"broken: {self.random.randint(1, 6)}"))
        self.app.app.load()

    def cancel(self):
        root, target = self.pick()
        self.app.app.cancel([target])
        self.cut.add(root)
        if target == root:
            self.frozen[root] = self.notes_of(root)

    def command(self):
        command = self.random.choice(["pause", "resume", "resume", "retry", "retry", "upgrade"])
        getattr(self.app.app, command)([self.pick()[1]] if self.random.random() < 0.9 else None)

    def pick(self):
        root = self.random.choice(list(self.started))
        runs = self.app.runs(job=root)
        run = self.random.choice([run for run in runs if run.state in UNFINISHED] or runs)
        return root, self.random.choice([root, run.job, run.run, run.run])

    def notes_of(self, root):
        return [text for text in notes(self.app) if text.startswith(f"{self.started[root][0]}.")]

    def check(self):
        jobs = self.app.app.jobs()
        for job in jobs:
            assert counts(job) == Counter(run.state for run in self.app.runs(job=job.job))
            assert 0 <= job.progress <= (job.total or 0)
            assert (job.ended is None) == bool(job.runs["waiting"] or job.runs["running"])
            jobs += self.app.app.jobs(parent=job.job)
        assert set(Counter(notes(self.app)).values()) <= {1}
        assert {root: self.notes_of(root) for root in self.frozen} == self.frozen

    def see_through(self):
        self.app.write(APP.replace("broken: 3", "broken: 0"))
        self.app.app.resume(None)
        self.app.app.resume([job.job for job in self.app.app.jobs()])
        for _ in range(4):  # a budget holds its job again after each retry
            self.app.app.retry(None)
            for worker in self.workers:
                self.app.worker = worker
                self.app.work("1m")


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_work_and_commands(start, seed):
    app = start(APP)
    chaos = Chaos(app, seed)
    weights = {chaos.schedule: 2, chaos.work: 12, chaos.edit: 1, chaos.cancel: 1, chaos.command: 5}
    for number, action in enumerate([chaos.schedule, *chaos.random.choices(list(weights), weights.values(), k=70)]):
        action()
        if number % 7 == 0:
            chaos.check()
    chaos.see_through()
    chaos.check()
    assert [run for run in app.runs() if run.state in UNFINISHED] == []
    for root in chaos.started.keys() - chaos.cut:
        job = app.app.job(root)
        assert (job.state, job.progress, len(chaos.notes_of(root))) == ("done", job.total, NOTES[job.workflow])
