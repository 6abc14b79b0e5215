"""The functions of the tests of poolers, failovers and roles."""

from pathlib import Path

from support.processes import wait_until

from treadle import Run

MESS = "SET work_mem = '77MB'; SELECT pg_advisory_lock(7); CREATE TEMP TABLE mine (n int); PREPARE mine AS SELECT 1"


def declare(app, folder):
    @app.transaction
    def show(run: Run, name: str) -> str:
        return str(run.connection.exec_driver_sql(f"SHOW {name}").scalar())

    @app.transaction
    def leave_a_mess(run: Run, last: str) -> None:
        run.connection.exec_driver_sql(MESS)
        run.connection.exec_driver_sql(last)

    @app.call
    def echo(name: str) -> str:
        Path(folder, f"{name} began").touch()
        wait_until(Path(folder, f"{name} may end").exists)
        return name

    return show
