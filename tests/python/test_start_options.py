"""Options of a start that do not go together."""

import pytest
from support.harness import START

from treadle import Run, each
from treadle.errors import BadValue


@pytest.mark.parametrize(
    ("argument", "options", "said"),
    [
        (1, {"at": START, "after": 5}, "`at` and `after` both say when"),
        (1, {"interval": 0}, "`interval` is for runs on a list. Add an argument given as `each(items)`"),
        (each([1]), {"key": "k"}, "A `key` names one run, so it cannot go with an argument given as `each(items)`"),
    ],
)
def test_they_are_refused_inside_and_outside_a_run(app, sandbox, argument, options, said):
    @app.transaction
    def note(run: Run, n: int) -> None:
        pass

    @app.transaction
    def first(run: Run) -> None:
        run.schedule(note.given(argument), **options)

    box = sandbox()
    with pytest.raises(BadValue) as refusal:
        app.schedule(note.given(argument), **options)
    app.schedule(first.given())
    box.advance("1h")
    [run] = app.engine.runs()
    assert said in str(refusal.value) and said in run.error
