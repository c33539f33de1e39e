"""A small Django project with a Celery app of its own, to which an agent was added. See docs/how-to/django.md."""

from workers.storefront.celery import app as celery_app

__all__ = ["celery_app"]
