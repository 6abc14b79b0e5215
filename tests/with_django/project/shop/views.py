from django.http import HttpResponse
from django.urls import path

from shop.models import Account
from shop.tasks import welcome
from treadle.django import app


def sign_up(request, name):
    job = app.schedule(welcome.given(Account.objects.create(name=name).name))
    if name == "refused":
        raise ValueError(name)
    return HttpResponse(job.id)


async def greet(request, name):
    job = await app.schedule_async(welcome.given(name))
    return HttpResponse(job.id)


urlpatterns = [path("sign-up/<name>", sign_up), path("async/<name>", greet)]
