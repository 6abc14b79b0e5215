"""An application's own table, and functions that move credits between its rows. Workers import this as they start."""

from sqlalchemy import text

from treadle import Run

TABLES = """
    CREATE TABLE account AS SELECT id, 0 AS credits FROM generate_series(0, 99) AS id;
    ALTER TABLE account ADD PRIMARY KEY (id);
    CREATE TABLE entry (number int)
"""


def add(run, account, credits):
    statement = text("UPDATE account SET credits = credits + :credits WHERE id = :id")
    run.connection.execute(statement, {"credits": credits, "id": account})


def ends_of(number, accounts):
    """Returns the two accounts of a transfer. They come in either order, so transfers deadlock."""
    return number * 7 % accounts, number * number // 3 % accounts


def declare(app, folder):
    @app.transaction(parallel=True)
    def transfer(run: Run, number: int, accounts: int) -> None:
        source, target = ends_of(number, accounts)
        add(run, source, -number)
        run.connection.execute(text("INSERT INTO entry SELECT :number FROM pg_sleep(0.002)"), {"number": number})
        add(run, target, number)

    @app.transaction
    def audit(run: Run, number: int) -> None:
        """Reads a row and then writes it, which would lose any transfer that came in between."""
        credits = run.connection.scalar(text("SELECT credits FROM account, pg_sleep(0.002) WHERE id = 0"))
        run.connection.execute(text("UPDATE account SET credits = :credits WHERE id = 0"), {"credits": credits + 1})
