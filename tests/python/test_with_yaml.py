from datetime import datetime
from enum import Enum

import pytest
from pydantic import BaseModel
from support.harness import START

from treadle import Fail, JobError, Run, Thing, each, field
from treadle.definition import InvalidApp


class Task(Thing):
    name: str
    due: datetime | None = field(name="Due date")


class Status(Enum):
    OPEN = "Open"
    DONE = "Done"


class Page(BaseModel):
    names: list[str]
    next: int | None


TASKS = """
    types:
      Task: {name: text, Due date: date, status: Status}
    options:
      Status: [Open, Done]
    workflows:
      make:
        parameters: {name: text, status: {type: Status, default: Open}}
        steps:
          - create: Task
            set:
              name: ${name}
              status: ${status}
            as: task
          - fail: No name.
            only_when: name is empty
          - return:
              task: ${task}
      mail:
        steps:
          - email: {to: ada@example.com}
"""


def test_python_schedules_and_uses_the_app_file(app, sandbox):
    make = app.workflow("make")

    @app.transaction
    def work(run: Run, status: Status) -> Task:
        run.schedule(make.given(name=each(["b", "c"]), status=status))
        with pytest.raises(Exception, match="No name"):
            run.use(make.given(name=""))
        task = run.use(make.given(name="a"))["task"]
        run.change(task, due=run.now)
        return task

    assert sandbox(yaml=TASKS).run(work.given(Status.DONE)).due == START
    assert [(task.name, task["status"]) for task in app.search(Task)] == [("a", "Open"), ("b", "Done"), ("c", "Done")]


def test_what_has_an_outside_step_cannot_be_used(app, sandbox):
    @app.transaction
    def notify(run: Run) -> None:
        run.email("ada@example.com", "Hi")

    @app.transaction
    def work(run: Run, name: str) -> None:
        run.use(app.workflow(name).given())

    box = sandbox(yaml=TASKS)
    for name in ("mail", "notify"):
        with pytest.raises(JobError, match=f"`{name}` .* outside step"):
            box.run(work.given(name))
    assert box.emails == []


def test_the_app_file_runs_functions_and_has_their_types(app, sandbox):
    @app.type
    class Contact(Thing):
        name: str

    @app.call
    def fetch(cursor: int = 4) -> Page:
        return Page(names=["a", "b"], next=cursor + 1)

    @app.transaction
    def shout(run: Run, contact: Contact) -> str:
        run.change(contact, name=contact.name.upper())
        return contact.name

    @app.call
    def refuse() -> list[int]:
        raise Fail("No.")

    box = sandbox(
        yaml="""
        workflows:
          sync:
            steps:
              - {python: fetch, as: page}
              - {python: refuse, on_error: continue, as: none}
              - create: Contact
                for_each: page's names
                set:
                  name: ${this}
                as: contacts
              - use: shout
                with:
                  contact: ${contacts:first item}
                as: loud
              - schedule: shout
                for_each: contacts
                with:
                  contact: ${this}
              - return:
                  text: ${loud} ${page's next} ${none:count}
        """
    )
    assert box.run(app.workflow("sync").given()) == {"text": "A 5 0"}
    assert [contact.name for contact in app.search(Contact)] == ["A", "B"]


def test_a_step_can_say_that_a_call_is_safe_to_repeat(app, sandbox):
    errors = [OSError()]

    @app.call
    def flaky() -> None:
        if errors:
            raise errors.pop()

    box = sandbox(yaml="workflows: {go: {steps: [{python: flaky, safe_to_repeat: yes}]}}")
    job = app.schedule(app.workflow("go").given())
    box.advance("1m")
    assert (job.state, errors) == ("done", [])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Due date: date", "Due date: text", "Task's `Due date` holds text"),
        ("Due date", "Due day", "has no field `Due date`. Did you mean `Due day`?"),
        ("[Open, Done]", "[Open, Shut]", "The app file's Status has Open, Shut."),
        ("mail:\n        steps", "work:\n        steps", "`work` is already defined at app.yaml"),
        ("email: {to: ada@example.com}", "python: wrok", "Did you mean `work`?"),
        ("email: {to: ada@example.com}", "python: make", "`make` is not a function"),
        ("email: {to: ada@example.com}", "{python: work, with: {status: Open}}", "`work` needs `task`"),
        ("mail:\n        steps", "mail:\n        function: {kind: call}\n        steps", "`function` is not a key"),
    ],
)
def test_check_compares_the_two(app, sandbox, old, new, message):
    @app.transaction
    def work(run: Run, task: Task, status: Status) -> None: ...

    with pytest.raises(InvalidApp) as invalid:
        sandbox(yaml=TASKS.replace(old, new))
    assert message in str(invalid.value)


def test_the_sandbox_answers_and_records_requests_and_replaces_bodies(app, treadle_sandbox, tmp_path):
    @app.call
    def rate() -> int:
        return 1

    (tmp_path / "app.yaml").write_text("""
workflows:
  pay:
    steps:
      - {python: rate, as: cents}
      - http: {method: POST, url: "https://pay.example.com/charges", json: {cents: "${cents}"}, returns: {id: text}}
        as: charge
      - return: {id: "${charge's id}"}
""")
    box = treadle_sandbox(app)
    box.replace(rate, lambda: 7)
    box.reply("/charges", json={"id": "old"})
    box.reply("/charges", method="POST", json={"id": "ch_1"})
    assert box.run(app.workflow("pay").given()) == {"id": "ch_1"}
    assert [(each.url, each.json) for each in box.requests] == [("https://pay.example.com/charges", {"cents": 7})]
    assert [path.name for path in tmp_path.iterdir()] == ["app.yaml"]


def test_a_python_step_in_a_trigger_reads_a_long_list_as_it_was(app, sandbox):
    class Doc(Thing):
        tags: list[str]

    counts = []

    @app.transaction
    def count(run: Run, doc: Doc) -> None:
        counts.append(len(doc.tags))

    @app.call
    def report(doc: Doc) -> None:
        counts.append(len(doc.tags))

    @app.transaction
    def make(run: Run) -> Doc:
        return run.create(Doc, tags=[str(number) for number in range(20)])

    box = sandbox(
        yaml="""
        types:
          Doc: {tags: list of text}
        workflows:
          grow:
            steps: [{change: search for Doc, add: {tags: extra}}]
          watch:
            trigger: Doc
            only_when: thing before is not empty
            steps:
              - {python: report, with: {doc: "${thing before}"}}
              - {python: count, with: {doc: "${thing before}"}}
        """
    )
    box.run(make.given())
    box.run(app.workflow("grow").given())
    assert counts == [20, 20]
