"""`migrate`, `manage.py treadle`, and the settings."""

import json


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
    [job] = json.loads(project.manage("treadle", "jobs", "--json").stdout)
    assert (job["state"], job["result"]) == ("done", "Welcome, ada")
    assert not list(project.folder.glob("ignored*")) and not (project.folder / ".treadle").exists()
