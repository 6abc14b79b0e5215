"""A process's own app: whether it may be loaded, and whether that question is closed."""

import logging
import socket
from pathlib import Path

from treadle.definition.model import Definition
from treadle.engine.deploy.earlier_apps import require_same_meaning
from treadle.engine.deploy.loading import Decision, Origin, examine
from treadle.errors import TreadleError
from treadle.store import Transaction
from treadle.store.backends.address import Address
from treadle.store.deploys import Deploy, Deploys

PASSED_OVER = {
    Decision.EARLIER: "The files in {} are an earlier app, so this process works with the current one. "
    "To go back to them, run `treadle deploy`.",
    Decision.OUTDATED: "The app in {} was read before the last deploy, so this process works with the current one. "
    "Restart it.",
}

log = logging.getLogger("treadle")


class Loader:
    """Decides whether a process's own app may become the current one, and remembers the decision."""

    def __init__(self, folder: Path, address: Address) -> None:
        self._folder = folder.resolve()
        has_database = isinstance(address, Path) and address.resolve().is_relative_to(self._folder)
        self.origin = Origin(f"{socket.gethostname()}:{self._folder}", has_database)
        self.own: Definition | None = None  # set once it has been current or was passed over; it is not loaded again
        self.passed_over_for: Deploy | None = None  # the deploy that was current, if `own` was an earlier app
        self._checked: tuple[str, str | None, int | None] | None = None

    def check(self, tx: Transaction, definition: Definition) -> Decision:
        """Returns what becomes of the app, and raises where it is refused."""
        if (decision := examine(tx, definition, self.origin)) is Decision.REFUSE:
            last = Deploys(tx).last()
            source = f"was loaded from {last.folder}" if last and last.folder else "may be from another folder"
            raise TreadleError(
                f"The files in {self._folder} differ from the current app, which {source}. Nothing was done. "
                "See what they change with `treadle deploy --dry-run`, and make them current with `treadle deploy`."
            )
        self._pass_over(tx, definition, decision)
        return decision

    def is_passed_over(self, tx: Transaction, definition: Definition) -> bool:
        """Returns whether the process works with the current app in place of its own. It refuses nothing."""
        return self._pass_over(tx, definition, examine(tx, definition, self.origin))

    def require_same_meaning(self, tx: Transaction, app: Definition) -> None:
        """Raises if the process's Python is a part of this app, and may mean other things by its names."""
        if app.digest in self.origin.made and (now := (app.digest, tx.state.app, tx.state.redefined)) != self._checked:
            require_same_meaning(tx, app.digest, self.origin.read)
            self._checked = now

    def _pass_over(self, tx: Transaction, definition: Definition, decision: Decision) -> bool:
        if decision in PASSED_OVER and self.own is None:
            self.own = definition
            self.passed_over_for = Deploys(tx).last() if decision is Decision.EARLIER else None
            log.warning(PASSED_OVER[decision].format(self._folder))
        return decision in PASSED_OVER
