from datetime import timedelta

from django.forms import modelform_factory
from django.shortcuts import render
from django.utils import timezone

from accounts.models import Account
from accounts.tasks import welcome

SignUpForm = modelform_factory(Account, fields=["email"])


def sign_up(request):
    form = SignUpForm(request.POST or None, instance=Account(trial_ends=timezone.now() + timedelta(days=14)))
    if not form.is_valid():
        return render(request, "form.html", {"title": "Sign up", "form": form})
    welcome.enqueue(form.save().email)  # in the request's transaction: the account and the task exist, or neither
    return render(request, "form.html", {"title": "Thank you"})
