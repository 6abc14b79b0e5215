"""init, check, schema, help and the manual's examples."""

import json
import re
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from treadle.cli import main

DOCS = Path(__file__).parents[2] / "docs"


def test_init_makes_an_app_whose_advice_works(treadle, capsys):
    folder = treadle.folder / "new app"
    assert main(["init", str(folder)]) == 0
    _, editor, _, *advice = capsys.readouterr().out.splitlines()
    assert shlex.split(editor) == ["treadle", "serve", "--edit", "--app", str(folder)]
    assert [main(shlex.split(line)[1:]) for line in advice] == [0, 0, 0]
    said = capsys.readouterr()
    assert re.search(r"name +Task 1000\ndone +yes", said.out) and "warning" not in said.err
    assert len(list(folder.glob(".treadle/outbox/*.eml"))) == 1
    assert (folder / ".gitignore").read_text() == ".env\n"
    text = (folder / "app.yaml").read_text()
    schema = json.loads((folder / re.match(r"# yaml-language-server: \$schema=(.+)", text)[1]).read_text())
    assert schema == treadle.json("schema")
    jsonschema.validate(YAML(typ="safe").load(text), schema)


def test_init_never_overwrites(treadle):
    app = treadle.folder / "app.yaml"
    before = app.read_text()
    assert "is there already" in treadle.refusal("init")
    assert "is a file" in treadle.refusal("init", app)
    assert "Not a directory" in treadle.refusal("init", app / "below")
    assert app.read_text() == before
    app.unlink()
    ignored = treadle.write("mine\n", ".gitignore")
    assert "lists .env" in treadle("init").err
    assert ignored.read_text() == "mine\n"


def test_check_passes_with_warnings_and_leaves_nothing_behind(treadle):
    said = treadle("check")
    assert said.out == "No problems in 2 types and 6 workflows, with 1 warning.\n"
    assert re.match(r"app.yaml:\d+: warning: `forever`", said.err)
    assert len(treadle.json("check")["warnings"]) == 1
    assert [path.name for path in treadle.folder.iterdir()] == ["app.yaml"]


def test_check_lists_every_problem(treadle):
    treadle.write("types:\n  A: {x: txt}\n  B: {y: numbr}\n")
    assert re.fullmatch(r"app.yaml:2: .*\napp.yaml:3: .*\nThe app has 2 problems.\n", treadle.refusal("check"))
    assert [problem["place"] for problem in treadle.json("check", code=2)["problems"]] == ["app.yaml:2", "app.yaml:3"]


@pytest.mark.parametrize("words", ["check", "jobs", "runs", "work", "cancel --all", "eval 1", "follow job-1"])
def test_a_folder_without_an_app_is_refused_and_left_alone(treadle, words):
    (treadle.folder / "app.yaml").unlink()
    assert "treadle init" in treadle.refusal(*words.split())
    assert not list(treadle.folder.iterdir())


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"treadle {version('treadle')}\n"


def test_every_command_is_in_the_manual_and_takes_app_and_json(treadle, capsys):
    assert main([]) == 0
    names = re.findall(r"^  (\w[\w-]*)", capsys.readouterr().out.partition("Commands:")[2], re.MULTILINE)
    assert "run" in names
    for name in names:
        assert re.search(rf"`{name}\b", (DOCS / "commands.md").read_text(encoding="utf-8"))
        for words in [[name, each] for each in ("create", "list", "revoke")] if name == "token" else [[name]]:
            shown = treadle(*words, "--help").out
            assert "--app DIR" in shown and "--json" in shown


def test_help_loads_neither_the_engine_nor_rich():
    script = "import sys; from treadle.cli import main; main(['jobs', '--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "treadle.cli.program" in loaded
    assert not {"rich", "treadle.app", "treadle.definition", "treadle.store"}.intersection(loaded)


@pytest.mark.parametrize("page", ["commands.md", "simulate.md", "changing-types.md", "waiting.md"])
def test_the_manuals_examples_print_what_it_shows(treadle, page, monkeypatch, capsys):
    """A YAML block is the file that the words before it name."""
    monkeypatch.chdir(treadle.folder)
    text = (DOCS / page).read_text(encoding="utf-8")
    blocks = re.findall(r"(?:`(\w+\.yaml)`:\n\n)?```(yaml|console)\n(.*?)```", text, re.DOTALL)
    assert blocks
    for name, kind, block in blocks:
        if kind == "yaml":
            treadle.write(block, name)
            continue
        for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            line, *shown = example.splitlines()
            program, *words = shlex.split(line)
            if program == "cd":
                monkeypatch.chdir(*words)
            elif program == "treadle":
                assert main(words) == 0, line
            else:
                subprocess.run(line, shell=True, check=True)
            assert [each for each in capsys.readouterr().out.splitlines() if each in shown][: len(shown)] == shown, line
