"""The only code that speaks SQL. It knows nothing of Redis: the store moves runs between the two."""

import lazy_loader

# Each module is imported on first use, since SQLAlchemy is an extra and is slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
