"""A project's own tests stay in the test database, under Django's runner and pytest-django."""

import pytest

PYTEST_CASES = """
    import pytest
    from shop.tasks import Account, app, credits, grant

    def test_without_the_database():
        with pytest.raises(RuntimeError, match="not allowed"):
            app.engine.jobs()

    @pytest.mark.parametrize("access", ["db", "transactional_db", "transactional_db", "db"])
    def test_with_the_database(access, request):
        request.getfixturevalue(access)
        assert app.engine.jobs() == []
        box = request.getfixturevalue("treadle_sandbox")(app)
        box.run(grant.given(Account.objects.create(name="ada")))
        assert credits() == {"ada": 10}
"""


@pytest.mark.parametrize(
    ("database", "words"),
    [
        ("sqlite", "manage.py test --parallel 2"),
        ("sqlite in a file", "manage.py test --parallel 2"),
        ("postgres", "manage.py test --parallel 2"),
        ("sqlite", "-m pytest -q --ds settings shop/tests.py cases.py"),
    ],
)
def test_tests_leave_the_real_database_alone(project, database, words):
    project.append("cases.py", PYTEST_CASES)
    if database == "sqlite in a file":
        project.database["TEST"] = {"NAME": str(project.folder / "test.sqlite3")}
    project.environ["TREADLE_DATABASE_URL"] = f"sqlite:///{project.folder}/db.ignored"
    done = project.python(*words.split())
    assert "Ran 14 tests" in done.stderr or "19 passed" in done.stdout
    assert not list(project.folder.glob("db.*")) and not (project.folder / ".treadle").exists()
    if project.url:
        assert project.script("print(connection.introspection.table_names())") == "[]"


def test_a_test_that_opens_the_dashboard_leaves_no_connection(project):
    project.append(
        "settings.py",
        """
        INSTALLED_APPS += ["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions"]
        MIDDLEWARE = [
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
        ]
        ROOT_URLCONF = "treadle.django.urls"
        """,
    )
    project.append(
        "cases.py",
        """
        from django.contrib.auth.models import User
        from django.test import TestCase, TransactionTestCase
        from treadle.django import app
        from shop.tasks import welcome

        def open_jobs(test):
            test.assertEqual(test.client.get("/jobs").status_code, 302)
            test.client.force_login(User.objects.create(username="ada", is_superuser=True))
            return test.client.get("/jobs")

        class RolledBack(TestCase):
            def test(self):
                self.assertContains(open_jobs(self), "TransactionTestCase", status_code=503)

        class Flushed(TransactionTestCase):
            def test(self):
                job = app.schedule(welcome.given("ada"))
                self.assertContains(open_jobs(self), job.id)
        """,
    )
    assert "Ran 2 tests" in project.manage("test", "cases").stderr  # which ends by dropping the database
