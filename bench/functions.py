"""`chain` and `item` of app.yaml as Python functions, and a step that needs the real clock.

It is copied beside that file as app.py.
"""

import os
import time

from treadle import App, Run, Thing


class Row(Thing):
    number: int
    name: str


def make_app(folder, environ):
    app = App(folder, environ=environ)

    @app.transaction(max_loops="none")
    def python_chain(run: Run, total: int, number: int = 1) -> None:
        run.create(Row, number=number, name=f"Row {number}")
        if number < total:
            run.schedule(python_chain.given(total=total, number=number + 1))

    @app.transaction
    def python_item(run: Run, number: int) -> None:
        run.create(Row, number=number, name=f"Row {number}")

    @app.transaction(max_loops="none")
    def timed_step(run: Run, number: int, total: int = 0, pause: float = 0) -> None:
        run.create(Row, number=number, name=repr(time.time()))
        if pause:
            time.sleep(pause)
        if number + 1 < total:
            run.schedule(timed_step.given(number=number + 1, total=total, pause=pause))

    return app


app = make_app(None, os.environ)
