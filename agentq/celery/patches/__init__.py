"""Every override of a private part of Celery or kombu."""
