from settings import *  # noqa: F403

INSTALLED_APPS = ["shop", "mail", "treadle.django"]
TASKS = {
    "default": {
        "BACKEND": "treadle.django.Backend",
        "QUEUES": ["default", "mail"],
        "OPTIONS": {"mail.tasks.hang": {"timeout": 0.05}, "mail.tasks.count_down": {"max_loops": 100}},
    }
}
