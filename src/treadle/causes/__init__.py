"""Works out the cause of a failure or a hold, where it arises.

A cause is a short key. It is the same for failures of one kind, whatever names, ids and amounts their messages hold,
and differs where a status or an error code does.
"""

from treadle.causes.exceptions import cause_of_exception
from treadle.causes.messages import cause_of_message
from treadle.causes.replies import cause_of_reply, cause_of_text
from treadle.causes.requests import values_in
from treadle.causes.texts import cause_of, codes_in

__all__ = [
    "cause_of",
    "cause_of_exception",
    "cause_of_message",
    "cause_of_reply",
    "cause_of_text",
    "codes_in",
    "values_in",
]
