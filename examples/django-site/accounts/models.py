from django.db import models


class Account(models.Model):
    email = models.EmailField(unique=True)
    credits = models.IntegerField(default=0)
    trial_ends = models.DateTimeField(null=True)
