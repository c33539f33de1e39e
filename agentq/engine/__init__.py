"""Runs a graph as steps. It reaches Celery only through `outbound`."""
