"""The backend for Django's tasks. Only `library` and the modules that use it need `django.tasks` or its backport."""
