"""A project's own tests, which test_django_runners.py gives to Django's runner and to pytest-django."""

import os
from datetime import UTC, datetime

from django.db import IntegrityError, transaction
from django.test import SimpleTestCase, TestCase, TransactionTestCase

from shop import tasks
from shop.models import Account
from shop.tasks import Note, bodies, credit, credits
from treadle import JobError, TreadleError, each
from treadle.django import app
from treadle.testing import Sandbox


class Cases:
    def setUp(self):
        self.assertEqual((app.engine.jobs(), list(app.search(Note))), ([], []))
        self.ada = Account.objects.create(name="ada")

    def test_a_start_can_be_read(self):
        job = app.schedule(tasks.welcome.given("ada"))
        app.schedule(tasks.grant.given(each(Account.objects.all())), key=None)
        app.create(Note, text="left")
        self.assertEqual(job.state, "active")
        job.cancel()
        self.assertEqual(job.state, "cancelled")

    def test_a_sandbox_does_what_a_request_has_started(self):
        self.client.get("/sign-up/bo")
        with Sandbox(app) as box:
            with transaction.atomic():
                app.schedule(tasks.grant.given(self.ada))
                transaction.set_rollback(True)
            app.schedule(tasks.grant.given(self.ada), after="2h")
            box.work()
            self.assertEqual(credits(), {"ada": 0, "bo": 1})
            box.advance("2h")
            self.assertEqual(box.run(tasks.rename.given(self.ada, "Ada")).name, "Ada")
        self.assertEqual(credits(), {"Ada": 10, "bo": 1})

    def test_a_sandbox_has_its_own_clock(self):
        Account.objects.create(name="nightly")
        for year, total in (2001, 20), (2090, 40):
            with Sandbox(app, start=datetime(year, 1, 1, tzinfo=UTC)) as box:
                box.advance("2d")
            self.assertEqual(credits()["nightly"], total)

    def test_failures_and_hooks_are_as_in_production(self):
        def write(item):
            with transaction.atomic():
                credit("ada", 1)
                transaction.on_commit(lambda: credit("ada", 100))
            if item:
                Account.objects.create(name="ada")

        def in_run(run, item):
            with self.assertRaises(IntegrityError), transaction.atomic():
                write(1)
            write(item)

        bodies.update(call=write, run=in_run)
        with Sandbox(app) as box:
            for function, name, total in (tasks.in_run, "run", 101), (tasks.in_call, "call", 202):
                box.run(function.given(name))
                self.assertEqual(credits(), {"ada": total})
                with self.assertRaisesRegex(JobError, "IntegrityError"):
                    box.run(function.given(name, 1))

    def test_app_run(self):
        app.run(tasks.grant.given(self.ada))
        self.assertEqual(app.run(tasks.welcome.given("ada")), "Welcome, ada")
        self.assertEqual(app.run(tasks.in_process.given(self.ada)), os.getpid())
        self.assertEqual(credits(), {"ada": 21})

    async def test_an_async_start(self):
        job = await app.schedule_async(tasks.grant.given(self.ada))
        self.assertEqual((await job.report_async()).state, "active")


class RolledBack(Cases, TestCase):
    def test_a_worker_is_refused(self):
        with self.assertRaisesRegex(TreadleError, "Sandbox"):
            app.worker()


class Flushed(Cases, TransactionTestCase):
    pass


class WithoutDatabase(SimpleTestCase):
    def test_a_start_is_refused(self):
        with self.assertRaisesRegex((AssertionError, RuntimeError), "not allowed"):
            app.schedule(tasks.welcome.given("ada"))
