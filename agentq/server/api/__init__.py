"""The routes under /v1: a thin layer on `AsyncClient`."""
