"""The backend for Django's tasks."""

import pytest


@pytest.fixture
def project(project):
    project.environ["DJANGO_SETTINGS_MODULE"] = "task_settings"
    return project


def test_the_cases(project):
    project.python("-m", "pytest", "-q", "-p", "no:django", "-p", "no:cacheprovider", "task_cases.py")


def test_a_crash_and_a_deploy_that_removes_tasks(project):
    tasks = project.folder / "mail" / "tasks.py"
    before = tasks.read_text()
    project.append("mail/tasks.py", "@task\ndef old(): pass")
    project.append("mail/old.py", "from mail.framework import task\n@task\ndef older(): pass")
    dying = "@task\ndef die():\n    from shop.tasks import die_once\n    die_once('in a task')"
    project.append("mail/tasks.py", dying)
    project.script("""
        from mail import old, tasks
        call_command("migrate", run_syncdb=True)
        tasks.old.using(queue_name="mail").enqueue()
        old.older.using(queue_name="mail").enqueue()
        tasks.die.enqueue()
    """)
    project.manage("treadle", "work", "--until-idle", "--queues", "default", status=-9)
    tasks.write_text(before + dying)
    (project.folder / "mail" / "old.py").write_text("def older(): raise SystemExit('It was called.')")
    told = project.script("""
        from mail.framework import default_task_backend
        call_command("migrate")
        call_command("treadle", "work", "--until-idle")
        for job in app.engine.jobs():
            result = default_task_backend.get_result(job.job)
            print(result.task.module_path, job.state, result.status, result.errors[-1].exception_class.__name__)
    """)
    assert told.splitlines()[-3:] == [
        "mail.tasks.old held FAILED TaskHeld",
        "mail.old.older failed FAILED TaskGone",
        "mail.tasks.die held FAILED TaskHeld",
    ]


@pytest.mark.parametrize("database", ["sqlite"])
def test_options_for_an_unknown_task_are_refused(project):
    project.append("task_settings.py", 'TASKS["default"]["OPTIONS"] = {"mail.tasks.eco": {}}')
    said = project.manage("treadle", "check", status=None)
    assert said.returncode and "`mail.tasks.echo`" in said.stderr and "Traceback" not in said.stderr


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_task_runs_in_a_process(project):
    pid = "from mail.framework import task\n@task\ndef pid():\n    import os\n    return os.getpid()"
    for name in "mail/tasks.py", "shop/tasks.py":  # so that nothing imports Treadle's app
        (project.folder / name).write_text("")
    project.append("mail/tasks.py", pid)
    project.append("mail/other.py", pid)
    project.append("task_settings.py", 'TASKS["default"]["OPTIONS"] = {"*": {"process": True}}')
    project.script("""
        import os
        from mail import other, tasks
        call_command("migrate", run_syncdb=True)
        results = [tasks.pid.enqueue(), other.pid.enqueue()]
        call_command("treadle", "work", "--until-idle")
        for result in results:
            result.refresh()
            assert result.status == "SUCCESSFUL" and result.return_value != os.getpid(), result.errors
    """)


def test_a_failed_task_is_one_error_in_the_trace_that_enqueued_it(project):
    told = project.script("""
        import logging.handlers
        from django.db import transaction
        from mail import tasks
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        exporter, provider = InMemorySpanExporter(), TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
        logging.getLogger().addHandler(heard := logging.handlers.BufferingHandler(10_000))
        call_command("migrate", run_syncdb=True)
        with trace.get_tracer("shop").start_as_current_span("request"), transaction.atomic():
            tasks.bounce.enqueue(1)
        call_command("treadle", "work", "--until-idle")
        request, run = exporter.get_finished_spans()
        errors = [(each.name, each.exc_info[0].__name__) for each in heard.buffer if each.levelno >= logging.ERROR]
        print(errors, run.parent.span_id == request.context.span_id)
    """)
    assert told.splitlines()[-1] == "[('treadle', 'Bounced')] True"
