"""mypy and pyright flag exactly the lines that are marked, and find nothing in the examples."""

import re
import subprocess
import sys

import pytest
from support.harness import EXAMPLES

PROGRAM = """
from typing import Any, assert_type

from treadle import JOB_DONE, JOB_RESULTS, App, Flow, Given, Job, Run, Thing, batches, each

app = App()

@app.type
class Contact(Thing):
    name: str

@app.transaction
def store(run: Run, names: list[str], cursor: int | None = None) -> int:
    contact = run.create(Contact, name=names[0])
    assert_type(run.search(Contact)[0].name, str)
    return contact.nmae  # wrong

@app.call(safe_to_repeat=True, max_loops=10)
def fetch(cursor: int = 0) -> Given[int]:
    return store.given(names=["a"], cursor=cursor)

@app.call
async def shout(word: str) -> str:
    return word

@app.call(timeout="5s")
async def greet(contact: Contact) -> None: ...

@app.transaction(rate="1/s", parallel=True)
def begin(run: Run) -> None:
    run.schedule(shout.given(each(["a"])), then=fetch.given(JOB_DONE))
    run.schedule(store.given(batches(["a"], 10)))
    run.schedule(shout.given(each([1])))  # wrong
    run.schedule(shout)  # wrong

def gather() -> None:
    job = app.schedule(shout.given(each(["a"])), then=store.given(JOB_RESULTS), after="1s")
    assert_type(job.then_result(), int)
    assert_type(job.result, str)
    fetch.given(JOB_RESULTS)  # wrong

@app.call
async def first() -> Given[int]:
    return fetch.given()

@app.transaction(name="shop.perhaps")
def perhaps(run: Run, cached: bool) -> Given[int] | int:
    return 1 if cached else first.given()

@app.call
def unless(skip: bool) -> Given[int] | None:
    return None if skip else perhaps.given(True)

@app.call
def unfit() -> Given[str]:
    return first.given()  # wrong

@app.flow(concurrency=2)
async def order(flow: Flow, n: int) -> Given[str] | str:
    assert_type(await flow.do(first.given(), undo=begin.given()), int)
    assert_type(await flow.do_each(shout.given(each(["a"]))), list[str])
    assert_type(await flow.wait("a", float), float)
    assert_type(await flow.wait("a", float, timeout="1h"), float | None)
    assert_type(await flow.wait("a"), Any)
    assert_type(await flow.all(flow.do(first.given()), flow.sleep(1)), tuple[int, None])
    assert_type(await flow.all(*(flow.do(shout.given(word)) for word in "ab")), tuple[str, ...])
    assert_type(await flow.first(flow.wait("a", str), flow.sleep("1h")), tuple[int, str | None])
    assert_type(await flow.do(shout.given("a"), undo=shout), str)
    assert_type(await flow.do_each(store.given(batches(["a"], 2)), undo=fetch), list[int])
    await flow.do(first.given(), undo=shout)  # wrong
    await flow.do(first)  # wrong
    await flow.first(shout("a"), flow.sleep(1))  # wrong
    return order.given(n - 1) if n else "done"

assert_type(app.run(order.given(1)), str)
order.given("1")  # wrong
assert_type(app.run(first.given()), int)
assert_type(app.run(perhaps.given(True)), int)
assert_type(app.run(unless.given(True)), int | None)
assert_type(app.run(begin.given()), None)
assert_type(fetch(), Given[int])
assert_type(app.schedule(shout.given("a")), Job[str])
assert_type(app.run(store.given(["a"])), int)
store.given(names="a")  # wrong
store.given(cursor=1)  # wrong
fetch.given(curser=1)  # wrong
shout.given(1)  # wrong
greet.given("id")  # wrong
begin.given(1)  # wrong
app.call(max_loop=3)  # wrong
app.call(parallel=True)  # wrong
app.schedule(begin.given(), afetr="1h")  # wrong
"""


@pytest.mark.parametrize(
    "checker", [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]], ids=lambda c: c[0]
)
def test_a_wrong_given_is_caught(tmp_path, checker):
    (tmp_path / "program.py").write_text(PROGRAM)
    files = ["program.py", EXAMPLES / "backfill/app.py", EXAMPLES / "script/count_words.py"]
    done = subprocess.run([sys.executable, "-m", *checker, *files], cwd=tmp_path, capture_output=True, text=True)
    flagged = set(re.findall(r"(\w+\.py):(\d+)(?::\d+ -|:) error", done.stdout))
    marked = {("program.py", str(n)) for n, line in enumerate(PROGRAM.split("\n"), 1) if line.endswith("# wrong")}
    assert flagged == marked, done.stdout + done.stderr
