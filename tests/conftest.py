from contextlib import ExitStack

import pytest
from hypothesis import settings
from support.harness import Harness

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def environ():
    """The variables that give a test's app an empty database of its own."""
    return {}


@pytest.fixture
def start(tmp_path, environ):
    """Gives a Harness for the text of an app.yaml. Keywords are variables of its environment."""
    with ExitStack() as stack:
        yield lambda text, **variables: stack.enter_context(Harness(tmp_path, text, environ | variables))
