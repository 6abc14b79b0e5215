"""Treadle has no tables that Django manages. Django sends `post_migrate` only to apps that have this module."""

from django.db import models


class Dashboard(models.Model):
    """It has no table, and is only what the dashboard's permission belongs to."""

    id = models.AutoField(primary_key=True)

    class Meta:
        managed, default_permissions = False, ()
        permissions = (("use_dashboard", "Can use the Treadle dashboard"),)
