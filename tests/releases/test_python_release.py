"""Runs that 0.1.0 left waiting with Python arguments go on with the same values."""

import gzip
import runpy
from pathlib import Path

from treadle import App
from treadle.app.backups import restore
from treadle.testing import Sandbox

RELEASE = Path(__file__).parent / "0.1.0-python"
OLD = runpy.run_path(str(RELEASE / "app.py"))


def check_it_goes_on(folder, url):
    received, refund = [], OLD["REFUND"]
    with App(folder, environ={}) as app:
        starts = OLD["declare"](app, received, mended=True)
        with Sandbox(app, start=OLD["START"], database_url=url) as box:
            app.engine.resume(None)
            assert app.schedule(starts[1][0]).id == "job-2"  # `once_per` remembers
            app.job("job-5").retry()
            box.advance("5h")
            assert {job.state for job in app.engine.jobs()} == {"done"}
            assert app.job("job-2").result == app.job("job-5").result == refund
    names = starts[2][0].arguments["names"]
    assert received == [OLD["SCALARS"], (refund, ("a", "b"), "${x}"), *names, *refund.lines * 10, (20, refund)]


def test_its_database_opens(tmp_path):
    (tmp_path / "old.db").write_bytes(gzip.decompress((RELEASE / "treadle.db.gz").read_bytes()))
    check_it_goes_on(tmp_path, f"sqlite:///{tmp_path / 'old.db'}")


def test_its_backup_is_restored(tmp_path, environ):
    url = environ.get("TREADLE_DATABASE_URL") or f"sqlite:///{tmp_path / 'new.db'}"
    with App(tmp_path, database_url=url, environ={}) as app, (RELEASE / "backup").open("rb") as backup:
        restore(app.engine.database, backup, "backup")
    check_it_goes_on(tmp_path, url)
