"""`migrate`, `manage.py treadle`, and the settings."""

import json

import pytest


def test_from_migrate_to_a_worker(project):
    before = project.script("""
        from contextlib import nullcontext

        for block in (nullcontext, transaction.atomic):
            try:
                with block():
                    app.schedule(welcome.given("ada"))
            except TreadleError as error:
                print(error)
        assert connection.introspection.table_names() == []
    """)
    assert before.count("Run `manage.py migrate`.") == 2
    assert "Run `manage.py migrate`." in project.manage("treadle", "status", status=2).stderr

    project.environ["TREADLE_DATABASE_URL"] = f"sqlite:///{project.folder}/ignored.db"
    project.migrate()
    project.script("""
        with transaction.atomic():
            app.schedule(welcome.given("rolled back"))
            transaction.set_rollback(True)
        with transaction.atomic():
            app.schedule(welcome.given(Account.objects.create(name="ada").name))
    """)
    project.manage("treadle", "work", "--until-idle", "--settings", "settings")
    assert "python manage.py treadle token create NAME" in project.manage("treadle", "token", "list").stdout
    [job] = json.loads(project.manage("treadle", "jobs", "--json").stdout)
    assert (job["state"], job["result"]) == ("done", "Welcome, ada")
    assert not list(project.folder.glob("ignored*")) and not (project.folder / ".treadle").exists()


def test_a_call_in_a_process_has_the_orm(project):
    project.append(
        "shop/tasks.py",
        """
        @app.call(process=True)
        def crunch(account: Account) -> int:
            credit(account.name)
            app.schedule(welcome.given(account.name))
            return os.getpid()
        """,
    )
    project.migrate()
    project.script("""
        assert app.run(crunch.given(Account.objects.create(name="ada"))) != os.getpid()
        assert credits() == {"ada": 10}
        assert [job.workflow for job in app.engine.jobs()] == ["crunch", "welcome"]
    """)


def test_a_simulation_leaves_the_real_rows_and_runs_no_hook(project):
    project.append(
        "shop/tasks.py",
        """
        @app.transaction
        def rehearsed(run: Run, account: Account) -> None:
            from django.db import transaction

            credit(account.name)
            assert credits() == {"ada": 10}
            transaction.on_commit(lambda: credit("ada"))
        """,
    )
    said = project.script("""
        from contextlib import suppress
        from django.core.management import CommandError

        call_command("migrate", run_syncdb=True, verbosity=0)
        key = Account.objects.create(name="ada").pk
        with suppress(CommandError):
            call_command("treadle", "simulate", "rehearsed", f"account={key}", "--until", "1s", "--json")
        assert credits() == {"ada": 0}
    """)
    [run] = [each for each in json.loads(said)["runs"] if each["workflow"] == "rehearsed"]
    assert "no copy of your tables" in run["error"] if project.url else run["state"] == "done"


@pytest.mark.parametrize("database", ["postgres"])
def test_treadle_takes_the_role_and_the_schema_that_django_has(project):
    role = f"owner of {project.database['NAME']}"
    project.script(
        f"""connection.cursor().execute('CREATE ROLE "{role}"; CREATE SCHEMA ours AUTHORIZATION "{role}"')"""
    )
    project.database["OPTIONS"] |= {"assume_role": role, "options": "-c search_path=ours", "server_side_binding": True}
    project.script(f"""
        def ask(sql):
            with connection.cursor() as cursor:
                cursor.execute(sql)
                return cursor.fetchall()

        call_command("migrate", run_syncdb=True, verbosity=0)
        [found] = ask("SELECT schemaname, tableowner FROM pg_tables WHERE tablename = 'treadle_job'")
        assert found == ("ours", "{role}")
        with transaction.atomic():
            app.schedule(grant.given(Account.objects.create(name="ada")), then=welcome.given("ada"))
        bodies["body"] = lambda run, item: ask("SELECT CAST(current_user AS text)")
        assert app.run(in_run.given(item=each(range(2)))) == app.run(in_run.given()) == "[('{role}',)]"
        call_command("treadle", "work", "--until-idle")
        assert credits() == {{"ada": 11}}
    """)


@pytest.mark.parametrize("database", ["postgres"])
def test_a_dropped_connection_to_another_database_fails_only_one_run(project):
    project.append("settings.py", 'DATABASES["other"] = dict(DATABASES["default"])')
    states = project.script("""
        from django.db import connections

        def read(run, item):
            with connections["other"].cursor() as cursor:
                cursor.execute("SELECT pg_terminate_backend(pg_backend_pid())" if item == 0 else "SELECT 1")

        bodies["body"] = read
        call_command("migrate", run_syncdb=True, verbosity=0)
        app.engine.follower(app.schedule(in_run.given(item=each(range(2)))).id).run()
        print(*(run.state for run in app.engine.runs()))
    """)
    assert states == "failed done"


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_load_that_is_rolled_back_is_done_again(project):
    (project.folder / "shop" / "tasks.py").rename(project.folder / "later.py")
    (project.folder / "shop" / "views.py").write_text("urlpatterns = []")
    project.migrate()  # with no function yet
    (project.folder / "later.py").rename(project.folder / "shop" / "tasks.py")
    for first in ('app.create(Note, text="a")', 'app.schedule(welcome.given("a"))'):
        project.script(f"""
            @app.call
            def new_{len(first)}() -> int:
                return 1

            with transaction.atomic():
                {first}
                {first}
                transaction.set_rollback(True)
            assert app.run(new_{len(first)}.given()) == 1
        """)


@pytest.mark.parametrize("database", ["sqlite"])
def test_mistakes_in_the_settings_and_the_functions_are_named(project):
    assert "treadle.W001" in project.manage("check").stderr
    project.options["CONECTIONS"] = 1
    assert "Did you mean `CONNECTIONS`?" in project.manage("treadle", "check", status=2).stderr
    project.options.clear()
    project.append("shop/tasks.py", "@app.type\nclass Badge(Thing):\n    account: Account")
    said = project.manage("migrate", "--run-syncdb", status=1).stderr
    assert "shop/tasks.py:" in said and "Here, store its key." in said and "Traceback" not in said


def test_an_installed_app_whose_tasks_are_for_another_library_can_be_left_out(project):
    (project.folder / "other").mkdir()
    project.append("other/tasks.py", "import another_queue")
    project.append("settings.py", 'INSTALLED_APPS += ["other"]')
    assert "`other.tasks` cannot be imported" in project.manage("treadle", "check", status=None).stderr
    project.options["EXCLUDE"] = ["other"]
    project.manage("treadle", "check")
