"""A Python failure's cause is its exception's class, where it was raised, and the codes that it carries."""

import httpx
import pytest

from treadle import Fail, Run, each
from treadle.app.model import number_in
from treadle.app.view import View


class Declined(Exception):
    def __init__(self, who, code):
        super().__init__(who)
        self.code = code


def require(holds, who):
    if not holds:
        raise ValueError(who)


def act(what, who):
    if what == "email":
        raise Fail(f"{who} has no email")
    if what in ("card", "stock"):
        raise Fail(f"{who} has no card" if what == "card" else f"Nothing in stock for {who}")
    if what in ("402", "404"):
        raise Fail(f"Refused {who} with code {what}")
    if what in ("card_declined", "expired_card"):
        raise Declined(who, what)
    if what in ("401", "403"):
        httpx.Response(int(what), request=httpx.Request("GET", f"http://127.0.0.1/{who}")).raise_for_status()
    if what in ("key", "index"):
        raise (KeyError if what == "key" else IndexError)(who)
    require(what != "first", who)
    require(what != "second", who)


KINDS = "email card stock 402 404 card_declined expired_card 401 403 key index first second".split()  # noqa: SIM905


@pytest.mark.parametrize("kind", ["transaction", "call"])
def test_each_kind_is_one_group_whoever_it_names(app, sandbox, kind):
    @app.transaction
    def inside(run: Run, item: str) -> None:
        act(*item.split())

    @app.call
    def outside(item: str) -> None:
        act(*item.split())

    box = sandbox()
    items = [f"{what} {who}" for what in KINDS for who in ("Ann", "bob", "Zoë")]
    job = app.schedule((inside if kind == "transaction" else outside).given(each(items)))
    box.work()
    with app.engine.database.view(View) as view:
        causes = view.troubles(number_in(job.id, "job"), 100).causes
    assert [(cause.texts[0].run, cause.count) for cause in causes] == [(f"run-{n}", 3) for n in range(1, 40, 3)]
