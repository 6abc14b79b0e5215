"""The plain names that callers of `app` need: states, reports, results, errors and ids. None reaches the database."""

from treadle.app.starting import Started
from treadle.engine.admin.causes import CauseReport, Troubles
from treadle.engine.admin.control import ControlResult, ManualResult
from treadle.engine.admin.reports import (
    ACTIVE,
    PAUSED,
    FlowStepReport,
    JobReport,
    RecurringReport,
    RunDetail,
    RunReport,
    StepReport,
)
from treadle.engine.deploy.changes import Change
from treadle.engine.deploy.data_plan import Effect
from treadle.engine.deploy.following import DataChange, Deciding, reused_names
from treadle.engine.deploy.held_runs import HeldRuns
from treadle.engine.lifecycle.request import ForEach, StartRequest
from treadle.engine.worker.bisection import DATA_ERRORS
from treadle.store import Busy, Rejected, StoreError
from treadle.store.auth.key_scopes import type_target
from treadle.store.auth.tokens import Site, Token, TokenLimits
from treadle.store.codec import Sample
from treadle.store.queries.listings import JOB_KINDS, RunFilter
from treadle.store.queries.paging import Key, Page
from treadle.store.queries.tallies import DAY, MINUTE
from treadle.store.records import CANCELLED, DONE, FAILED, HELD, RUNNING, STATES, job_name, number_in, run_name
from treadle.store.trace import CONTINUED, SKIPPED
