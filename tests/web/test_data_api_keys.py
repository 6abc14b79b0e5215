"""A write through the Data API is done once for each Idempotency-Key."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.serving import refusal

from treadle.app.idempotency import IdempotencyKey

APP = """
    settings: {data_api: [Note, Tag]}
    types:
      Note: {text: text, at: date}
      Tag: {text: {type: text, unique: yes}}
    workflows:
      watch:
        trigger: Note
        steps: [{stop: yes}]
"""


@pytest.fixture
def served(serve):
    return serve(APP)


def send(client, method, path, key, **body):
    headers = {"Idempotency-Key": key} | ({"Content-Type": "text/plain"} if "content" in body else {})
    return client.request(method, f"obj/{path}", headers=headers, **body)


def said(reply):
    return reply.status_code, reply.text, reply.headers.get("Link")


def test_each_kind_of_write_is_done_once_and_answered_alike(served):
    thing = f"note/{served.api.post('obj/note').json()['id']}"
    writes = [
        ("POST", "note", {"json": {"text": "a", "at": "2027-01-01"}}),
        ("POST", "note/bulk", {"content": '{"text": "b"}\n{"colour": 1}'}),
        ("PATCH", thing, {"json": {"text": "c"}}),
        ("PUT", thing, {"json": {"text": "d"}}),
        ("DELETE", thing, {}),
    ]

    def send_each(some):
        return [said(send(served.api, method, path, method + path, **body)) for method, path, body in some]

    first = send_each(writes[:4])
    served.api.patch(f"obj/{thing}", json={"text": "later"})
    assert send_each(writes[:4]) == first
    assert served.eval("search for Note's text") == ["later", "a", "b"]
    first += send_each(writes[4:])
    assert send_each(writes) == first
    assert [(code, bool(link)) for code, _, link in first] == [(code, True) for code in (201, 200, 204, 204, 204)]
    assert len(served.app.jobs()) == 7


def test_twice_at_once_on_two_servers(serve, served, monkeypatch):
    monkeypatch.setattr(type(served), "new_token", lambda *_: served.token)
    clients = [served.api, serve(APP).api]
    with ThreadPoolExecutor(8) as threads:
        replies = threads.map(lambda n: send(clients[n % 2], "POST", "note", str(n // 8), json={}), range(40))
        assert len({said(reply) for reply in replies}) == served.eval("search for Note:count") == 5


def test_a_key_is_for_one_request_of_one_token_to_one_type(served):
    thing = send(served.api, "POST", "note", "k", json={"text": "a"}).json()["id"]
    send(served.api, "PATCH", f"note/{thing}", "edit", json={"text": "a"})
    for method, path, key, text in [
        ("POST", "note", "k", "b"),
        ("PUT", f"note/{thing}", "edit", "a"),
        ("PATCH", "note/another", "edit", "a"),
    ]:
        assert refusal(send(served.api, method, path, key, json={"text": text})) == (422, "KEY_REUSED")
    other = served.client(served.new_token("other", types=("Note",)))
    assert send(other, "POST", "note", "k", json={"text": "a"}).json()["id"] != thing
    assert send(served.api, "POST", "tag", "k", json={"text": "a"}).status_code == 201
    assert refusal(send(served.api, "POST", "note", "k" * 256)) == (400, "INVALID_DATA")


def test_a_refused_write_leaves_its_key_free(served):
    taken = served.api.post("obj/tag", json={"text": "a"}).json()["id"]
    assert send(served.api, "POST", "tag", "k", json={"text": "a"}).status_code == 400
    served.api.delete(f"obj/tag/{taken}")
    assert send(served.api, "POST", "tag", "k", json={"text": "a"}).status_code == 201


@pytest.mark.parametrize("database", ["sqlite"])
def test_openapi_offers_it_on_every_write(served):
    paths = served.api.get("openapi.json").json()["paths"]
    offered = [
        method
        for path in ("/obj/note", "/obj/note/bulk", "/obj/note/{id}")
        for method, operation in paths[path].items()
        if any(each["name"] == "Idempotency-Key" for each in operation["parameters"])
    ]
    assert offered == ["post", "post", "patch", "put", "delete"]


def test_a_key_lasts_as_long_as_history(start):
    h, old, new = start(APP), *(IdempotencyKey.of(name, "", "#Note", None) for name in ("old", "new"))
    for key, wait in (old, 20), (new, 11):
        h.app.database.transact(lambda unit, key=key: key.claim(unit.tx, ["id", None]))
        h.clock.millis += wait * 86_400_000
    h.worker.retention.step()
    while h.worker.retention.is_under_way:
        h.worker.retention.step()
    with h.app.database.read() as unit:
        assert (old.earlier(unit.tx), new.earlier(unit.tx)) == (None, ["id", None])
