import asyncio
import threading

from django.db import connection, transaction
from django.utils import timezone
from shop.models import Account

from mail.framework import task
from treadle import Run
from treadle.django import app

seen = []


class Bounced(Exception):
    pass


@task
def echo(*args, **kwargs):
    seen.append(args)
    return [args, kwargs]


@task(queue_name="mail", priority=5, takes_context=True)
def describe(context, word):
    result = context.task_result
    return [result.id, result.status, result.args, context.attempt, result.task.queue_name, result.task.priority]


@task(takes_context=True)
def bounce(context, times):
    if context.attempt <= times:
        raise Bounced("No such address:\nnobody")
    return context.attempt


@task
def give_a_set():
    return {1}


@task
async def register(name):
    return (await Account.objects.acreate(name=name)).name


@task
async def hang():
    await asyncio.Event().wait()


@task
def count_down(left):
    seen.append(left)
    if left:
        count_down.enqueue(left - 1)


@task
def leave_state(fails):
    seen.append((threading.current_thread(), timezone.get_current_timezone_name(), hasattr(connection, "tenant")))
    timezone.activate("Asia/Tokyo")
    connection.tenant = "acme"
    connection.set_autocommit(False)
    Account.objects.create(name="never committed")
    assert not fails


@task
def note_thread():
    seen.append((threading.current_thread(),))


@task
def hand_on():
    transaction.on_commit(echo.enqueue)
    register.using(priority=1).enqueue("Ada")


@app.transaction
def enqueue_in_run(run: Run, fails: bool) -> None:
    echo.enqueue(fails)
    assert not fails
