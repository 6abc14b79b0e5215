from contextlib import ExitStack

import pytest
from support.serving import Served, ServerProcess


@pytest.fixture
def serve(tmp_path, environ):
    """Returns a running server for the text of an app.yaml."""
    with ExitStack() as stack:

        def served(text, variables=None, **options):
            return stack.enter_context(Served(tmp_path, text, environ | (variables or {}), **options))

        yield served


@pytest.fixture
def command(tmp_path, environ):
    """The same for `treadle serve`, which the test starts."""
    with ExitStack() as stack:
        yield lambda text: stack.enter_context(ServerProcess(tmp_path, text, environ))
