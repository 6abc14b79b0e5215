"""Another program that passes its commands on to Treadle, as Django's manage.py does."""

from contextvars import ContextVar
from typing import NamedTuple


class Launcher(NamedTuple):
    app: str  # stands in for a missing `--app`
    words: tuple[str, ...]  # are typed in place of `treadle`


launcher: ContextVar[Launcher | None] = ContextVar("the launcher of this command", default=None)
