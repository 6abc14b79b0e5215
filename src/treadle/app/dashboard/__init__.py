"""The dashboard's queries."""

from treadle.app.dashboard.jobs import JobView
from treadle.app.dashboard.names import NameView
from treadle.app.dashboard.runs import RunView
from treadle.app.dashboard.things import ThingView


class DashboardView(JobView, NameView, RunView, ThingView):
    """All that a page can read."""
