"""Keeps a failed task from being reported twice."""

import logging

from treadle.python.runtime.current import of_call


def leave_failure_to_treadle(record: logging.LogRecord) -> bool:
    """Makes a warning of Django's entry for a task that fails in a call. Treadle logs the error, after its commit."""
    if record.funcName == "log_task_finished" and record.levelno >= logging.ERROR and of_call.get(None) is not None:
        record.levelno, record.levelname, record.exc_info = logging.WARNING, "WARNING", None
    return True
