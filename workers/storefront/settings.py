"""For trying the example on your own machine: it has no log-in."""

import os

SECRET_KEY = "for-this-example-only"
ALLOWED_HOSTS = ["localhost", "127.0.0.1"]
ROOT_URLCONF = "workers.storefront.urls"
INSTALLED_APPS = ["workers.storefront"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": os.environ.get("STOREFRONT_DB", "storefront.sqlite3")}
}

CELERY_BROKER_URL = os.environ.get("STOREFRONT_BROKER_URL", "redis://localhost:6379/1")
CELERY_TASK_ROUTES = {"workers.storefront.tasks.*": {"queue": "billing"}}
# The one line that agentq adds. It lets these workers give a task's outcome back to the agent that called it.
CELERY_IMPORTS = ["agentq.celery.replies"]
