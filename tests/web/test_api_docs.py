"""The commands in the docs give what the docs say, with … for any text. The example page's calls work."""

import json
import os
import re
import subprocess
import sysconfig

import pytest
from support.harness import EXAMPLES, example

DOCS = EXAMPLES.parent / "docs"
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["api.md", "serve.md"])
def test_the_commands_in(serve, page):
    served = serve(blocks("api.md", "yaml")[0], {"SHOP_SECRET": "a secret"})
    commands = COMMAND.findall("".join(blocks(page, "console")))
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TREADLE_")} | served.environ
    variables |= {"SERVER": served.url, "API": f"{served.url}/api/1.1", "AUTH": f"Authorization: Bearer {served.token}"}
    variables |= {"PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    script = "".join(f"{command}\nprintf '\\0'\n" for command, _ in commands)
    done = subprocess.run(["bash", "-ec", script], env=variables, cwd=served.folder, capture_output=True, text=True)
    assert (done.returncode, len(commands) > 4) == (0, True), done.stderr
    for (command, shown), said in zip(commands, done.stdout.split("\0")[:-1], strict=True):
        pattern = ".*".join(map(re.escape, shown.strip().split("…")))
        assert re.fullmatch(pattern, said.strip()), f"{command}\n{said}"


def test_the_progress_page_can_make_its_calls(serve):
    served = serve(example("progress-page"), {"TREADLE_CONSTANT_PAUSE": "1ms"})
    served.stranger.headers["Origin"] = origin = "http://127.0.0.1:8080"
    [path] = re.findall(r"fetch\(`\$\{SERVER\}(.*?)`", (EXAMPLES / "progress-page/page/index.html").read_text())
    reply = served.stranger.post(served.url + path)
    assert reply.json()["response"]["names"] == [f"Task {number}" for number in range(1, 21)]
    events = served.stranger.get(served.progress_url(reply) + "/events")
    assert reply.headers["Access-Control-Allow-Origin"] == events.headers["Access-Control-Allow-Origin"] == origin
    last = json.loads(events.text.rpartition("data: ")[2])
    assert (last["state"], last["progress"], last["total"]) == ("done", 20, 20)
    assert served.eval("search for Task(done = yes):count") == 20
