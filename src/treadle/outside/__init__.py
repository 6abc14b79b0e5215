"""Calls to the outside world: email and HTTP. Nothing here touches a database, waits between attempts or repeats."""

from treadle.outside.caller import Caller
from treadle.outside.environment import Environment, MissingSetting
from treadle.outside.fake import FakeCaller
from treadle.outside.live import LiveCaller
from treadle.outside.model import Call, Ending, Outcome
from treadle.outside.scrubber import Scrubber, scrub_urls

__all__ = [
    "Call",
    "Caller",
    "Ending",
    "Environment",
    "FakeCaller",
    "LiveCaller",
    "MissingSetting",
    "Outcome",
    "Scrubber",
    "scrub_urls",
]
