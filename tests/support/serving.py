"""Real servers on the loopback address: in a thread of the test, or as the `treadle serve` command."""

import json
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
from support.processes import wait_until
from support.web import PATIENCE

from treadle.app import Engine
from treadle.store.auth.tokens import TokenLimits
from treadle.web.backend import Backend
from treadle.web.server import Server, address_of, listen


class _Served(ExitStack):
    """`api` sends a full token and `stranger` none; both start at /api/1.1. `app` is the test's own way in."""

    def __init__(self, folder, text, environ):
        super().__init__()
        self.folder, self.environ = folder, environ
        self.write(text)
        self.app = self.enter_context(Engine(folder, environ=environ))
        self.eval = self.app.data.evaluate_as_json
        self.token = self.new_token("full")

    def write(self, text, name="app.yaml"):
        (self.folder / name).write_text(textwrap.dedent(text), encoding="utf-8")

    def new_token(self, name, **limits):
        self.app.load()
        return self.app.auth.create_token(name, TokenLimits(**limits) if limits else None)

    def client(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(
            base_url=f"{self.url}{self.prefix}/api/1.1", headers=headers, timeout=PATIENCE, trust_env=False
        )
        return self.enter_context(client)

    def ended(self, job):
        wait_until(lambda: self.app.job(job).state != "active")
        return self.app.job(job)

    def progress_url(self, reply):
        return self.url + reply.links["monitor"]["url"]

    def job_of(self, reply):
        return self.stranger.get(self.progress_url(reply)).json()["job"]

    def _connect(self, url, prefix):
        self.url, self.prefix = url, prefix
        self.api, self.stranger = self.client(self.token), self.client()


class Served(_Served):
    def __init__(self, folder, text, environ, *, works=True, prefix="", queues=None, edits=False):
        super().__init__(folder, text, environ)
        own = self.enter_context(Engine(folder, environ=environ))
        self.backend = self.enter_context(closing(Backend(own, prefix=prefix, works=works, queues=queues, edits=edits)))
        listener = self.enter_context(listen("127.0.0.1", 0))
        self.server = Server(self.backend, own.worker(queues=queues) if works else None, None)
        serving = self.enter_context(ThreadPoolExecutor(1)).submit(self.server.serve_on, listener)
        self.callback(serving.result)
        self.callback(self.server.stop)
        self._connect(address_of(listener), prefix)

    def start_worker(self):
        """As `treadle work` would be, beside a server that has none."""
        worker = self.app.worker()
        self.enter_context(ThreadPoolExecutor(1)).submit(worker.run)
        self.callback(worker.stop)

    def load(self, text):
        """As another command would."""
        self.write(text)
        with Engine(self.folder, environ=self.environ) as app:
            app.load()


class ServerProcess(_Served):
    def start(self, *words):
        variables = {name: value for name, value in os.environ.items() if not name.startswith("TREADLE_")}
        line = [sys.executable, "-m", "treadle", "serve", "--port", "0", "--json", "--app", str(self.folder), *words]
        with (self.folder / "server.log").open("w") as log:
            process = subprocess.Popen(line, env=variables | self.environ, stdout=subprocess.PIPE, stderr=log)
        self.process = self.enter_context(process)
        self.callback(process.kill)
        said = process.stdout.readline()
        assert said, self.log
        self.said = json.loads(said)
        self._connect(self.said["url"], "")
        return self

    @property
    def log(self):
        return (self.folder / "server.log").read_text()


def refusal(reply):
    """Its code and status, in either of Bubble's forms."""
    body = reply.json()
    if reply.status_code == 401:
        assert body["error_class"] == "Unauthorized"
        return 401, body["args"]["code"]
    assert body["statusCode"] == reply.status_code
    return reply.status_code, body["body"]["status"]


def message(reply):
    return reply.json()["body"]["message"]
