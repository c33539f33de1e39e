"""Tools for testing agents. Only the model is scripted: Redis and the worker are real."""

import lazy_loader

# The stub beside this file lists the exports. Each is imported on first use,
# because pytest loads this package's plugin in every project that has agentq installed.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
