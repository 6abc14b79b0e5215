"""The pytest plugin, which is there as soon as Treadle is installed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from treadle.testing.sandbox import Sandbox


@pytest.fixture
def treadle_sandbox() -> Iterator[Callable[..., "Sandbox"]]:
    """Takes an app, and puts it in a `treadle.testing.Sandbox` until the test ends."""
    from treadle.testing.sandbox import Sandbox

    with ExitStack() as stack:
        yield lambda app, **options: stack.enter_context(Sandbox(app, **options))
