"""Hides secrets in what history keeps and shows. The values that steps, things and results get are never changed."""

from functools import partial

from treadle.outside import Scrubber
from treadle.store.codec import Sample, sampled
from treadle.store.trace import Trace
from treadle.values.types import Value


def redact(scrubber: Scrubber | None, value: Value) -> Value:
    """Returns a value to show: without secrets, and with a sample for each long list, which is not read whole."""
    return _redact(scrubber, sampled(value)) if scrubber else value


def redact_trace(scrubber: Scrubber, trace: Trace) -> Trace:
    """Returns the trace without secrets in its results and notes."""
    return trace.redacted(partial(_redact, scrubber))


def _redact(scrubber: Scrubber, value: Value) -> Value:
    if isinstance(value, str):
        return scrubber.text(value)
    if isinstance(value, tuple):
        return tuple([_redact(scrubber, item) for item in value])
    if isinstance(value, dict):
        return {name: _redact(scrubber, item) for name, item in value.items()}
    if isinstance(value, Sample):
        return Sample(value.count, _redact(scrubber, value.first))
    return value
