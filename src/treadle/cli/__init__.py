"""The `treadle` command: a thin layer over `Engine`.

Every start reads all of `commands/`, so those modules import `app`, `web`, Rich and `views/` inside their functions:
`--help` then loads in 80 ms in place of 420, and only `serve` spends another 220 on `web`.
"""

import sys
from collections.abc import Sequence


def main(words: Sequence[str] | None = None, *, app: str | None = None) -> int:
    """Runs a command, on `app` if it has no `--app`. Returns the exit code."""
    if sys.platform == "win32":
        from treadle.errors import NEEDS_WSL

        sys.stderr.write(f"{NEEDS_WSL}\n")
        return 2
    from treadle.cli import opening, program

    token = opening.default_app.set(app)
    try:
        return program.main((sys.argv[1:] if words is None else words) or ["--help"])
    finally:
        opening.default_app.reset(token)
