import uuid

from django.db import models


class Account(models.Model):
    name = models.TextField(unique=True)
    credits = models.IntegerField(default=0)
    seen = models.DateTimeField(null=True)
    details = models.JSONField(null=True)


class Order(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    account = models.ForeignKey(Account, models.CASCADE)


class Line(models.Model):
    pk = models.CompositePrimaryKey("order_id", "number")
    order = models.ForeignKey(Order, models.CASCADE)
    number = models.IntegerField()
