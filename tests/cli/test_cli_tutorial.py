"""Follows docs/tutorial.md from its first line to its last."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import httpx
import pytest
from support.command import PATIENCE

from treadle.cli import main

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")
BLOCK = re.compile(r"(?:(as|last line of)\s`([\w/]+\.yaml)`:\n\n)?```(yaml|console)\n(.*?)```", re.DOTALL)


def put(how, name, block):
    """A YAML block is a new file, a file's new last line, or a part of the starter app."""
    if not how:
        assert block in Path("app.yaml").read_text()
        return
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    kept = [] if how == "as" else path.read_text().splitlines(keepends=True)[:-1]
    path.write_text("".join([*kept, block]))


def open_the_dashboard(treadle):
    treadle.folder = Path.cwd()
    server = treadle.spawn("serve", "--port", 0, "--json")
    served = json.loads(server.stdout.readline())
    with httpx.Client(follow_redirects=True, trust_env=False, timeout=PATIENCE) as browser:
        overview = browser.get(served["sign_in"]).raise_for_status().text
        assert "job-6" in overview and "Pause" in overview
        assert "create_tasks" in browser.get(served["url"] + "/jobs").text
    server.terminate()
    assert server.wait(PATIENCE) == 0


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_tutorial(treadle, monkeypatch, capsys):
    monkeypatch.chdir(treadle.folder)
    for how, name, kind, block in BLOCK.findall(PAGE):
        if kind == "yaml":
            put(how, name, block)
            continue
        for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            line, *shown = example.splitlines()
            program, *words = shlex.split(line)
            if program == "cd":
                monkeypatch.chdir(*words)
            elif words == ["serve"]:
                open_the_dashboard(treadle)
                return
            elif program == "treadle":
                assert main(words) == (1 if re.search(r"\) (has failed|is held)", example) else 0), line
            else:
                print(subprocess.check_output(line, shell=True, text=True))
            said = capsys.readouterr()
            assert [each for each in (said.out + said.err).splitlines() if each in shown] == shown, line
    pytest.fail("The tutorial never came to the dashboard.")
