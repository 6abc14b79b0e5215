import json
import os

SECRET_KEY = "not secret"
ALLOWED_HOSTS = ["testserver"]
USE_TZ = True
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["shop", "treadle.django"]
ROOT_URLCONF = "shop.views"
DATABASES = {"default": json.loads(os.environ["SHOP_DATABASE"])}
TREADLE = json.loads(os.environ.get("SHOP_TREADLE", "{}"))
