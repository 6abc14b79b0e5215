import textwrap

import pytest

from treadle.definition import InvalidApp, load


@pytest.fixture
def app(tmp_path):
    """Loads an app from its text; further keywords are files under workflows/."""

    def loaded(text, environ=None, **more):
        (tmp_path / "workflows").mkdir(exist_ok=True)
        (tmp_path / "app.yaml").write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        for name, other in more.items():
            (tmp_path / "workflows" / f"{name}.yaml").write_text(textwrap.dedent(other).lstrip("\n"), encoding="utf-8")
        return load(tmp_path, environ or {})

    return loaded


@pytest.fixture
def problems(app):
    def found(*arguments, **keywords):
        with pytest.raises(InvalidApp) as raised:
            app(*arguments, **keywords)
        return [str(problem) for problem in raised.value.problems]

    return found
