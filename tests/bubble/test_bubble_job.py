"""examples/bubble-job against the stand-in. BUBBLE_ORDERS=120000 runs it at full size, with Bubble's real ceiling."""

import os
import random
import threading
from collections import Counter
from datetime import timedelta

import httpx
import pytest
from support.bubble import CEILING, TOKEN, Bubble
from support.harness import START, example
from support.processes import wait_until
from support.serving import ServerProcess

from treadle.values.dates import iso

FULL_SIZE = 120_000
ORDERS = int(os.environ.get("BUBBLE_ORDERS", "2400"))
pytestmark = pytest.mark.parametrize("database", ["sqlite"])


def shop(size, ties):
    """Orders made in bursts, each of one millisecond. Their ids are in no order, and some fields are empty."""
    chance, moment, orders = random.Random(1), START - timedelta(days=400), []
    customers = [
        {"_id": f"1700000000000x{n:018}", "Order Count": None, "Total Spent": None} for n in range(size // 120)
    ]
    while len(orders) < size:
        moment += timedelta(milliseconds=chance.choice((1, 1, 5000)))
        for _ in range(min(chance.choice(ties), size - len(orders))):
            order = {"_id": f"1710000000000x{chance.getrandbits(59):018}", "Created Date": iso(moment)}
            order["Customer"] = chance.choice(customers)["_id"] if chance.random() > 0.05 else None
            orders.append(order | {"Amount": chance.randint(1, 10_000) if chance.random() > 0.05 else None})
    return {"order": orders, "customer": customers}


def expected_totals(orders):
    counts, sums = Counter(), Counter()
    for order in filter(lambda order: order["Customer"], orders):
        counts[order["Customer"]] += 1
        sums[order["Customer"]] += order["Amount"] or 0
    return {id: (counts[id], sums[id]) for id in counts}


def totals(bubble):
    return {id: (each["Order Count"], each["Total Spent"]) for id, each in bubble.things["customer"].items()}


def test_killed_while_reading_and_while_writing_it_misses_and_doubles_nothing(tmp_path, environ):
    things = shop(ORDERS, ties=(1, 1, 2, 37, 99, 100, 101, 350))
    customers, killed = len(things["customer"]), []
    with Bubble(things, ceiling=CEILING * ORDERS // FULL_SIZE, busy_every=ORDERS // 160 + 2) as bubble:
        variables = environ | {"BUBBLE_URL": bubble.url, "BUBBLE_TOKEN": TOKEN}
        with ServerProcess(tmp_path, example("bubble-job"), variables) as site:
            lock = threading.Lock()

            def kill_midway(request):
                with lock:
                    progress = (bubble.pages >= ORDERS // 200, len(bubble.writes) >= customers // 2, False)
                    if progress[len(killed)]:
                        site.process.kill()
                        site.process.wait()
                        killed.append(request.method)

            bubble.before_answer = kill_midway
            site.start()
            job = site.job_of(site.api.post("/wf/total_orders", json={"request": "r1"}))
            for deaths in (1, 2):
                wait_until(lambda deaths=deaths: len(killed) == deaths, patience=600)
                assert site.app.job(job).state == "active"
                site.start()
            wait_until(lambda: site.app.job(job).state != "active", patience=600, every=0.1)
            assert site.app.job(job).state == "done"
            assert site.api.post("/wf/total_orders", json={"request": "r1"}).is_success
            assert site.eval("search for Order:count") == 0
    assert killed == ["GET", "PATCH"]
    assert totals(bubble) == expected_totals(things["order"])
    done = {"request": "r1", "orders": ORDERS, "customers": customers, "failed": 0}
    assert bubble.workflow_calls == [("orders_totalled", done)]
    assert (bubble.busy_replies > 0, bubble.over_the_limit) == (True, 0)
    assert bubble.pages <= ORDERS // 99 + 2  # pages overlap by one, and only the page that was on its way is read again


def test_more_equal_timestamps_than_the_ceiling_fail_the_job_and_write_nothing(start):
    with Bubble(shop(360, ties=(360,)), ceiling=200) as bubble:
        h = start(example("bubble-job"), BUBBLE_URL=bubble.url, BUBBLE_TOKEN=TOKEN)
        h.schedule("total_orders", request="r1")
        h.work("1m")
    assert "served nothing after 200 orders" in h.runs("failed")[0].error
    assert (bubble.writes, bubble.workflow_calls) == ([], [])


@pytest.mark.parametrize("ties", [7, 360])
@pytest.mark.parametrize("deleted", [slice(197, 198), slice(198, 199), slice(150), slice(199)], ids=str)
def test_orders_deleted_between_pages_hide_no_others(start, ties, deleted):
    things = shop(360, ties=(ties,))
    ids = [order["_id"] for order in sorted(things["order"], key=lambda order: (order["Created Date"], order["_id"]))]
    with Bubble(things) as bubble:
        bubble.before_answer = lambda request: bubble.pages == 2 and bubble.delete("order", ids[deleted])
        h = start(example("bubble-job"), BUBBLE_URL=bubble.url, BUBBLE_TOKEN=TOKEN)
        h.schedule("total_orders", request="r1")
        h.work("1m")
    assert len(bubble.things["order"]) < 360
    assert totals(bubble) == expected_totals(things["order"])  # the deleted ones had been read by then
    assert bubble.workflow_calls[0][1]["orders"] == 360


def test_a_deleted_customer_is_reported_and_the_others_are_written(start):
    things = shop(360, ties=(7,))
    gone = things["customer"].pop()["_id"]
    with Bubble(things) as bubble:
        h = start(example("bubble-job"), BUBBLE_URL=bubble.url, BUBBLE_TOKEN=TOKEN)
        h.schedule("total_orders", request="r1")
        h.work("1m")
    assert totals(bubble) == {id: each for id, each in expected_totals(things["order"]).items() if id != gone}
    assert bubble.workflow_calls == [("orders_totalled", {"request": "r1", "orders": 360, "customers": 2, "failed": 1})]


def test_the_stand_in_defeats_plain_paging(environ):
    with Bubble(shop(360, ties=(360,)), ceiling=300) as bubble, httpx.Client(trust_env=False) as client:
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        replies = [client.get(f"{bubble.url}/api/1.1/obj/order?cursor={n}&limit=500") for n in range(0, 400, 100)]
    pages = [reply.json()["response"] for reply in replies]
    assert [(page["count"], page["remaining"]) for page in pages] == [(100, 260), (100, 160), (100, 60), (0, 60)]
    orders = [order for page in pages for order in page["results"]]
    assert len({order["_id"] for order in orders}) < 300
    assert any("Amount" not in order for order in orders)
