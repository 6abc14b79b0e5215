"""The `treadle` command, in this process or in one of its own."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from dataclasses import dataclass

from treadle.cli import main

PATIENCE = 60  # seconds after which a wait is a failure


@dataclass(frozen=True)
class Said:
    out: str
    err: str


class Command(ExitStack):
    def __init__(self, folder, capsys):
        super().__init__()
        self.folder, self._capsys = folder, capsys

    def __call__(self, *words, code=0):
        ended = main([*map(str, words), "--app", str(self.folder)])
        said = Said(*self._capsys.readouterr())
        assert ended == code, said
        return said

    def json(self, *words, code=0):
        return json.loads(self(*words, "--json", code=code).out)

    def refusal(self, *words):
        said = self(*words, code=2)
        assert said.out == ""
        return said.err

    def write(self, text, name="app.yaml"):
        path = self.folder / name
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def edit(self, old, new):
        text = (self.folder / "app.yaml").read_text(encoding="utf-8")
        assert old in text
        self.write(text.replace(old, new))

    def spawn(self, *words, **streams):
        """The process is killed at the end of the test."""
        line = [sys.executable, "-m", "treadle", *map(str, words), "--app", str(self.folder)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        environ = os.environ | {"TERM": "xterm", "COLUMNS": "100", "PYTHONUNBUFFERED": ""}
        process = self.enter_context(subprocess.Popen(line, text=True, env=environ, **pipes | streams))
        self.callback(process.kill)
        return process
