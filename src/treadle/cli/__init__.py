"""The `treadle` command: a thin layer over `App`.

Every start reads all of `commands/`, so those modules import the engine, Rich and `views/` inside their functions.
"""

from treadle.cli.program import main

__all__ = ["main"]
