"""The `treadle` command: a thin layer over `Engine`.

Every start reads all of `commands/`, so those modules import the engine, Rich and `views/` inside their functions.
"""

import sys
from collections.abc import Sequence


def main(words: Sequence[str] | None = None) -> int:
    """Returns the exit code."""
    if sys.platform == "win32":
        from treadle.errors import NEEDS_WSL

        sys.stderr.write(f"{NEEDS_WSL}\n")
        return 2
    from treadle.cli import program

    return program.main((sys.argv[1:] if words is None else words) or ["--help"])
