"""Durable, distributed LLM agents on Celery and Redis."""

import lazy_loader

# The stub beside this file lists the exports. Each is imported on first use,
# so that a service which only submits runs loads neither Celery nor a model's SDK.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
