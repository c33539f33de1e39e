"""Nodes, edges and their checks. Knows neither Redis nor Celery."""
