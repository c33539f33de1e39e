"""The only code that speaks Celery."""
