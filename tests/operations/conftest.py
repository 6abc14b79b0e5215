import os

import pytest
from support.command import Command


@pytest.fixture
def treadle(tmp_path, environ, monkeypatch, capsys):
    for name in [name for name in os.environ if name.startswith("TREADLE_")]:
        monkeypatch.delenv(name)
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    with Command(tmp_path, capsys) as command:
        command.write("""
            types:
              Note: {text: text}
            workflows:
              add:
                parameters: {text: text}
                once_per: text
                steps:
                  - create: Note
                    set:
                      text: ${text}
                  - fail: No ${text}
                    only_when: text contains "bad"
                  - return:
                      text: ${text}
              fill:
                parameters: {left: number}
                steps:
                  - create: Note
                    set:
                      text: ${left} ${random string(500)}
                  - schedule: fill
                    with:
                      left: ${left - 1}
                    only_when: left > 1
              forever:
                steps:
                  - schedule: forever
              costly:
                budget: 2
                max_loops: none
                steps:
                  - schedule: costly
        """)
        yield command
