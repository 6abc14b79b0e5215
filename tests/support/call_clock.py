"""The clock by which a worker times Python calls, so that no time-out depends on the machine's speed."""


class CallClock:
    """It stands still, except while `runs()` is true. Then each look at it finds a minute gone."""

    def __init__(self):
        self.runs, self._now = lambda: False, 0

    def __call__(self):
        self._now += 60 if self.runs() else 0
        return self._now
