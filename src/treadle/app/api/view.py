"""The queries of the HTTP APIs."""

from collections.abc import Collection, Iterator, Sequence

from treadle.app import things
from treadle.app.api.answers import Answer, find_answer
from treadle.app.auth import AuthView, may_reach_job
from treadle.engine.admin.reports import JobReport, RunReport, job_report, run_reports
from treadle.engine.lifecycle.once_per import Ids
from treadle.expression.model import Search
from treadle.store.auth.tokens import Token
from treadle.store.queries.listings import Listings
from treadle.values.types import Value


class ApiView(AuthView):
    """All that a request can read."""

    def job_for(self, token: Token, number: int) -> JobReport | None:
        """Returns a job's report, or None if there is no such job or the token may not reach it."""
        job = self._unit.tx.jobs.find(number) and self._unit.job(number)
        return self.job(number) if job and may_reach_job(token, job) else None

    def jobs_for(
        self, token: Token, limit: int, *, before: int | None, workflow: str | None, unfinished: bool
    ) -> list[JobReport]:
        """Returns the jobs at the top that a token may reach, newest first."""
        own = token.id if token.limits else None
        numbers = Listings(self._unit.tx).roots(
            limit, before=before, token=own, workflow=workflow, unfinished=unfinished
        )
        return [job_report(self._unit, number) for number in numbers]

    def runs(self, job: int, state: str | None, *, failed_steps: bool) -> Iterator[RunReport]:
        return run_reports(self._unit, job, state, None, failed_steps=failed_steps)

    def unfinished_runs(self) -> dict[tuple[str, str], int]:
        """Returns their counts, by the workflow that their job at the top began with and by state."""
        return Listings(self._unit.tx).unfinished_runs()

    def answers(self, runs: Collection[Ids]) -> dict[Ids, Answer]:
        """Returns the answers of those of these runs that are no longer worth waiting for."""
        going = () if self.is_paused else Listings(self._unit.tx).active([number for _, number in runs])
        found = {each: find_answer(self._unit, *each) for each in runs if each[1] not in going}
        return {each: answer for each, answer in found.items() if not answer.is_coming}

    def search(
        self, search: Search, values: Sequence[Value], skip: int, limit: int, *, count: bool
    ) -> tuple[list[things.Whole], int]:
        """Returns a page of things, and how many remain. Without `count`, that is 1 where there are any more."""
        table = self._unit.tx.things(search.type)
        found = table.search(search, values, skip, limit + 1)
        remaining = len(found[limit:])
        if remaining and count:
            remaining = int(table.aggregate(search, values, "count")) - skip - limit
        return [whole for thing in found[:limit] if (whole := self.thing(search.type, thing))], remaining
