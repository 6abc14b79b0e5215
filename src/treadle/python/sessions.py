"""Writes what a function leaves in an ORM session on the run's connection, which SQLAlchemy would drop in silence."""

import sys
from contextlib import suppress
from contextvars import ContextVar

from sqlalchemy import Connection, Engine, event
from sqlalchemy.exc import UnboundExecutionError
from sqlalchemy.orm import Session, SessionTransaction

_current: ContextVar["OrmSessions"] = ContextVar("sessions")  # it ends with the function's context


class OrmSessions:
    """The sessions of one function, and of those that it uses inline."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._sessions: list[Session] = []

    @classmethod
    def watch(cls, connection: Connection) -> "OrmSessions":
        """Starts to track the current function's sessions on this connection, and returns them."""
        if (sessions := _current.get(None)) is None:
            _current.set(sessions := cls(connection.engine))
        return sessions

    def add(self, session: Session, bind: Connection | Engine) -> None:
        if bind.engine is not self._engine or session in self._sessions:
            return
        self._sessions.append(session)
        close, handled = session.close, sys.exception()

        def write_and_close() -> None:
            try:
                if sys.exception() in (None, handled):  # a `with` that an exception ends keeps nothing
                    _write(session)
            finally:
                close()

        session.close = write_and_close  # type: ignore[method-assign]  # no event comes before a close

    def write(self) -> None:
        """Writes the sessions that are still open."""
        for session in self._sessions:
            _write(session)

    def forget(self) -> None:
        """Leaves the sessions as they were, for one that outlives the function."""
        while self._sessions:
            del self._sessions.pop().close


def _write(session: Session) -> None:
    """Commits the session, since a flush is undone by the close of a session that works in a savepoint."""
    if session.in_transaction() and session.is_active:
        expires, session.expire_on_commit = session.expire_on_commit, False  # its objects stay readable after a close
        try:
            session.commit()
        finally:
            session.expire_on_commit = expires


@event.listens_for(Session, "after_begin")
def _on_statement(session: Session, transaction: SessionTransaction, connection: Connection) -> None:
    if sessions := _current.get(None):
        sessions.add(session, connection)


@event.listens_for(Session, "before_attach")
def _on_add(session: Session, row: object) -> None:
    if sessions := _current.get(None):
        with suppress(UnboundExecutionError):
            sessions.add(session, session.get_bind(type(row)))
