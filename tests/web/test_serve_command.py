import itertools
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from support.command import Command
from support.processes import wait_until
from support.web import PATIENCE

APP = """
    settings:
      data_api: [Note]
    types:
      Note: {text: text}
    workflows:
      add: &add
        expose: token
        parameters: {text: text}
        steps:
          - {create: Note, set: {text: "${text}"}}
          - return: {edition: first}
      early: {<<: *add, respond: early}
"""


@pytest.fixture
def treadle(tmp_path, environ, monkeypatch, capsys):
    monkeypatch.delenv("TREADLE_DATABASE_URL", raising=False)
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    with Command(tmp_path, capsys) as command:
        command.write(APP)
        yield command


def edition(served):
    return served.api.post("wf/add?text=a").json()["response"]["edition"]


def test_it_listens_on_loopback_and_stops_cleanly(command):
    served = command(APP).start()
    assert served.url.startswith("http://127.0.0.1:")
    assert edition(served) == "first"
    served.process.send_signal(signal.SIGTERM)
    assert served.process.wait(PATIENCE) == 0
    assert "Traceback" not in served.log


def test_it_reloads_and_keeps_the_last_good_app(command):
    served = command(APP).start()
    served.write(APP.replace("create: Note", "create: Nite").replace("first", "broken"))
    wait_until(lambda: "last good one" in served.log)
    assert "app.yaml:11: `Nite` is not a type" in served.log
    assert edition(served) == "first"
    served.write(APP.replace("first", "second"))
    wait_until(lambda: edition(served) == "second")
    assert served.log.count("Serving") == 1


def test_a_changed_env_starts_it_anew_on_the_same_socket(command):
    served = command("constants: {edition: first}\n" + APP.replace("\n    ", "\n").replace("first", '"${edition}"'))
    served.start()
    served.write("TREADLE_CONSTANT_EDITION=second\n", ".env")
    served.api.headers["Connection"] = "close"
    wait_until(lambda: served.log.count("Serving") == 2)
    assert edition(served) == "second"
    assert served.process.poll() is None


@pytest.mark.parametrize("after", [50, 400])
def test_every_call_that_got_a_2xx_survives_a_kill(command, after):
    served, numbers, accepted = command(APP).start(), itertools.count(), []

    def keep_calling(path):
        while True:
            text = str(next(numbers))
            try:
                served.api.post(path, json={"text": text}).raise_for_status()
            except httpx.TransportError:
                return
            accepted.append(text)

    with ThreadPoolExecutor(12) as threads:
        calling = [threads.submit(keep_calling, path) for path in ("wf/add", "wf/early", "obj/note") * 4]
        try:
            wait_until(lambda: len(accepted) >= after)
        finally:
            served.process.kill()
    for each in calling:
        each.result()
    worker = served.app.worker()
    worker.run(lambda: worker.is_idle)
    stored = served.eval("search for Note's text")
    assert set(accepted) <= set(stored)
    assert len(stored) == len(set(stored))


def test_a_database_is_live_or_test_and_never_both(command, treadle):
    served = command(APP).start("--prefix", "/version-test")
    assert served.url.endswith("/version-test")
    assert "served as /version-test, so it cannot also be the live site" in treadle.refusal("serve", "--port", 0)
    assert "not a prefix" in treadle.refusal("serve", "--port", 0, "--prefix", "test")
    served.process.kill()
    assert edition(served.start("--switch")) == "first"


def test_what_keeps_it_from_starting(treadle):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Address already in use. Choose another" in treadle.refusal("serve", "--port", taken.getsockname()[1])
    treadle.edit("create: Note", "create: Nite")
    assert "`Nite` is not a type" in treadle.refusal("serve", "--port", 0)


def test_tokens_are_shown_once_listed_and_revoked(treadle):
    secret = treadle("token", "create", "all").out.strip()
    assert treadle.json("token", "create", "shop", "--workflow", "add", "--type", "Note")["token"] != secret
    listed = treadle.json("token", "list")
    assert [(each["name"], each["limits"]) for each in listed] == [
        ("all", None),
        ("shop", {"workflows": ["add"], "types": ["Note"], "metrics": False, "as_user": False}),
    ]
    assert "workflow add, type Note" in treadle("token", "list").out
    assert not any(secret.encode() in path.read_bytes() for path in treadle.folder.rglob("*") if path.is_file())
    assert "already is a token" in treadle.refusal("token", "create", "all")
    assert "Did you mean `add`" in treadle.refusal("token", "create", "x", "--workflow", "ad")
    assert "no type `User`" in treadle.refusal("token", "create", "x", "--type", "User")
    assert "Did you mean `shop`" in treadle.refusal("token", "revoke", "shap")
    treadle.edit("create: Note", "create: Nite")
    treadle("token", "revoke", "shop")
    assert [each["name"] for each in treadle.json("token", "list")] == ["all"]


def test_changed_python_starts_it_anew_unless_it_is_broken(command):
    code = """
        import treadle
        import words

        app = treadle.App()

        @app.transaction(expose="token")
        def greet(run: treadle.Run, name: str) -> str:
            return f"{words.HELLO} {name}"
    """
    served = command(APP)
    served.write(code, "app.py")
    served.write("HELLO = 'Hello'", "words.py")
    served.start().api.headers["Connection"] = "close"

    def greeting():
        return served.api.post("wf/greet?name=Ann").json()["response"]

    assert greeting() == {"result": "Hello Ann"}
    served.write(code.replace("def greet", "deff greet"), "app.py")
    wait_until(lambda: "last good one" in served.log)
    assert greeting() == {"result": "Hello Ann"}
    served.write("HELLO = 'Good morning'", "words.py")
    served.write(code, "app.py")
    wait_until(lambda: served.log.count("Serving") == 2)
    assert greeting() == {"result": "Good morning Ann"}
