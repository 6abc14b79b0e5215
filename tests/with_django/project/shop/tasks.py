from django.db.models import F

from shop.models import Account
from treadle.django import app


def credit(name, amount=10):
    Account.objects.filter(name=name).update(credits=F("credits") + amount)


@app.call
def welcome(name: str) -> str:
    credit(name, 1)
    return f"Welcome, {name}"
