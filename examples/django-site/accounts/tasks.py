import django
from django.core.mail import send_mail
from django.db.models import F

from accounts.models import Account
from treadle import Run, batches, each
from treadle.django import app

if django.VERSION >= (6, 0):
    from django.tasks import task
else:
    from django_tasks import task


@task
def welcome(email):
    send_mail("Welcome", "Your trial lasts 14 days.", None, [email])


@app.transaction
def backfill(run: Run, credits: int) -> None:
    """Gives every account some credits."""
    run.schedule(grant.given(batches(Account.objects.order_by("pk"), 500), credits))


@app.transaction
def grant(run: Run, accounts: list[Account], credits: int) -> None:
    """Commits together with the run, so no account gets them twice, even if the worker is killed."""
    Account.objects.filter(pk__in=[account.pk for account in accounts]).update(credits=F("credits") + credits)


@app.transaction(cron="0 3 * * *")
def nightly(run: Run) -> None:
    run.schedule(end_trial.given(each(Account.objects.filter(trial_ends__lte=run.now))))


@app.transaction
def end_trial(run: Run, account: Account) -> None:
    if Account.objects.filter(pk=account.pk, trial_ends__lte=run.now).update(trial_ends=None):
        say_goodbye.enqueue(account.email)


@task
def say_goodbye(email):
    send_mail("Your trial has ended", "Thank you for trying it.", None, [email])
