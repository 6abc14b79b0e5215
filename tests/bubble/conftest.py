import json
from contextlib import ExitStack

import pytest
from support.harness import Harness

from treadle.bubble import convert


@pytest.fixture
def database():
    """A translation is the same for every database."""
    return "sqlite"


@pytest.fixture
def moved(tmp_path, environ):
    """Returns a Harness for an export, with its `report` and the `text` of all that was written."""
    with ExitStack() as stack:

        def move(export, *, gaps=0, **variables):
            (tmp_path / "app.bubble").write_text(json.dumps(export))
            report = convert(tmp_path / "app.bubble", folder := tmp_path / "app")
            assert len(report.gaps) == gaps, report.gaps
            text = "\n".join(f"{path.name}\n{path.read_text()}" for path in folder.rglob("*") if path.is_file())
            h = stack.enter_context(Harness(folder, (folder / "app.yaml").read_text(), environ | variables))
            h.report, h.text = report, text
            return h

        yield move
