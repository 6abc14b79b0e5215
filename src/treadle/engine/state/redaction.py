"""Hides secrets in what history keeps and shows. The values that steps, things and results get are never changed."""

from treadle.outside import Scrubber
from treadle.store.codec import Sample, sampled
from treadle.values.types import Value


def redact(scrubber: Scrubber | None, value: Value) -> Value:
    """Returns a value to show: without secrets, and with a sample for each long list, which is not read whole."""
    return scrub(scrubber, sampled(value)) if scrubber else value


def scrub(scrubber: Scrubber, value: Value) -> Value:
    """Returns a sampled value without secrets."""
    if isinstance(value, str):
        return scrubber.text(value)
    if isinstance(value, tuple):
        return tuple([scrub(scrubber, item) for item in value])
    if isinstance(value, dict):
        return {name: scrub(scrubber, item) for name, item in value.items()}
    if isinstance(value, Sample):
        return Sample(value.count, scrub(scrubber, value.first))
    return value
