from datetime import timedelta

from treadle.app import engine

APP = """
    workflows:
      remind:
        parameters: {n: number}
        steps:
          - fail: No
            only_when: n = 0
"""


def test_the_latest_jobs_are_few_and_hide_neither_trouble_nor_the_next_work(start, monkeypatch):
    monkeypatch.setattr(engine, "MOST_UNFINISHED", 2)
    harness = start(APP)
    failed = harness.run("remind", n=0).job
    waiting = [harness.schedule("remind", None, {"after": timedelta(days=n)}, n=n) for n in (9, 1, 2, 8, 7, 6, 5)]
    done = [harness.run("remind", n=1).job for _ in range(2)]
    assert [job.job for job in harness.app.jobs(latest=1)] == [failed, *waiting[1:3], *waiting[-2:], done[-1]]
    assert [job.job for job in harness.app.jobs()] == [failed, *waiting, *done]
