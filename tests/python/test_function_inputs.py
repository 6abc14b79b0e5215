"""A function's arguments are recorded where the run does not have them already."""

from treadle import Given, Run

APP = """
types:
  Player: {score: number}
workflows:
  go:
    steps:
      - {create: Player, set: {score: 4}, as: player}
      - {python: report, with: {score: "${player's score}"}}
      - {python: spoil, with: {score: "${player's score}"}}
"""


def steps(box):
    return [(step.outcome, step.inputs) for step in box.runs()[-1].all_steps]


def test_a_python_step_has_what_it_passed_and_not_what_the_function_left(app, sandbox):
    @app.call
    def report(score: float) -> None: ...

    @app.transaction
    def spoil(run: Run, score: float) -> None:
        run.search("Player")[0]["score"] = 0
        raise ValueError

    box = sandbox(yaml=APP)
    app.schedule(app.workflow("go").given())
    box.work()
    assert steps(box)[1:] == [("done", {"score": 4}), ("failed", {"score": 4})]


def test_a_run_s_own_arguments_are_not_recorded_again_but_those_of_the_next_function_are(app, sandbox):
    @app.call
    def first(cents: int) -> Given[None]:
        return second.given(cents + 1, "hunter22")

    @app.call
    def second(cents: int, password: str) -> None:
        raise ConnectionResetError

    box = sandbox()
    app.schedule(first.given(5))
    box.work()
    assert steps(box) == [("went on", {}), ("failed", {"cents": 6, "password": "[hidden]"})]


def test_the_failing_condition_of_a_returned_function_has_its_inputs(app, sandbox):
    @app.transaction
    def first(run: Run) -> Given[None]:
        return second.given(0)

    @app.transaction(only_when="1 / n > 0")
    def second(run: Run, n: int) -> None: ...

    box = sandbox()
    app.schedule(first.given())
    box.work()
    assert steps(box)[-1] == ("failed", {"n": 0})
