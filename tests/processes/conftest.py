from contextlib import ExitStack

import pytest
from support.processes import Site


@pytest.fixture
def open_site(tmp_path, environ, web, mail):
    """Returns a Site for the text of an app.yaml. Its email goes to `mail`, and `env API` is the address of `web`."""
    variables = environ | {"API": web.url, "TREADLE_SMTP_URL": mail.url}
    with ExitStack() as stack:
        yield lambda text, declare=None: stack.enter_context(Site(tmp_path, text, variables, declare))
