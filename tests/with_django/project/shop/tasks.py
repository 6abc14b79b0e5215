import asyncio
import os
import signal
from collections.abc import Sequence
from pathlib import Path

from django.db.models import F

from shop.models import Account, Line, Order
from treadle import Run, Thing
from treadle.django import app

bodies = {}  # a case's own, by name


def credit(name, amount=10):
    Account.objects.filter(name=name).update(credits=F("credits") + amount)


def credits():
    return dict(Account.objects.values_list("name", "credits"))


def die_once(place):
    if not (marker := Path(f"died {place}")).exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)


@app.type
class Note(Thing):
    text: str


@app.call
def welcome(name: str) -> str:
    credit(name, 1)
    return f"Welcome, {name}"


@app.call
async def rename(account: Account, name: str) -> Account:
    await asyncio.sleep(0)
    await Account.objects.filter(pk=account.pk).aupdate(name=name)
    return account


@app.transaction
def grant(run: Run, account: Account) -> None:
    credit(account.name)


@app.transaction
def names(run: Run, one: Account | None, many: Sequence[Account | None]) -> list[str]:
    return [account.name if account else "gone" for account in (one, *many)]


@app.transaction
def count(run: Run, accounts: list[Account]) -> int:
    return len(accounts)


@app.call
def describe(order: Order, line: Line) -> str:
    return f"{order.account.name} {line.number}"


@app.transaction
def in_run(run: Run, name: str = "body", item: int = 0) -> str:
    return repr(bodies[name](run, item))


@app.transaction(parallel=True)
def in_parallel_run(run: Run, name: str = "body", item: int = 0) -> str:
    return repr(bodies[name](run, item))


@app.call
def in_call(name: str = "body", item: int = 0) -> str:
    return repr(bodies[name](item))


@app.call
async def in_async_call(name: str = "body", item: int = 0) -> str:
    return repr(await bodies[name](item))


@app.transaction(cron="0 3 * * *")
def nightly(run: Run) -> None:
    credit("nightly")


@app.call(process=True)
def in_process(account: Account) -> int:
    credit(account.name)
    return os.getpid()
