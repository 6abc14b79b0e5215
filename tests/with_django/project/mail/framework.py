import django

if django.VERSION >= (6, 0):
    from django.tasks import default_task_backend, signals, task
    from django.tasks.exceptions import TaskResultDoesNotExist
else:
    from django_tasks import default_task_backend, signals, task
    from django_tasks.exceptions import TaskResultDoesNotExist

__all__ = ["TaskResultDoesNotExist", "default_task_backend", "signals", "task"]
