import time

import django
from django.conf import settings

from jobs.models import Row

if settings.ENGINE == "procrastinate":
    from procrastinate.contrib.django import app

    task = app.task
elif django.VERSION >= (6, 0):
    from django.tasks import task
else:
    from django_tasks import task

done = []  # each task's number, and when it ended


@task
def empty(number):
    done.append((number, time.time()))


@task
def insert(number):
    Row.objects.create(number=number)
    done.append((number, time.time()))
