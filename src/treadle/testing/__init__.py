"""For an app's own tests: the real engine on a scratch database, with a clock to move and nothing sent."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from treadle.testing.sandbox import Email, Request, Sandbox

__all__ = ["Email", "Request", "Sandbox"]

if not TYPE_CHECKING:  # pytest imports this package at every start, for the plugin

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'treadle.testing' has no attribute {name!r}")
        from treadle.testing import sandbox

        return getattr(sandbox, name)
