"""The `treadle` command: a thin layer over `Engine`.

Every start reads all of `commands/`, so those modules import `app`, `web`, Rich and `views/` inside their functions:
`--help` then loads in 80 ms in place of 420, and only `serve` spends another 220 on `web`.
"""

import sys
from collections.abc import Sequence

from treadle.cli.launcher import Launcher, launcher


def main(words: Sequence[str] | None = None, *, by: Launcher | None = None) -> int:
    """Runs a command. Returns the exit code."""
    if sys.platform == "win32":
        from treadle.errors import NEEDS_WSL

        sys.stderr.write(f"{NEEDS_WSL}\n")
        return 2
    from treadle.cli import program

    token = launcher.set(by)
    try:
        return program.main((sys.argv[1:] if words is None else words) or ["--help"])
    finally:
        launcher.reset(token)
