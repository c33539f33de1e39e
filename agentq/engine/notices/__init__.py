"""The steps that tell of a run, or follow its end: webhooks, Celery results, `on_end` hooks and the archive's copy."""
