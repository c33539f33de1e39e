from . import database, erasing, reading, usage, writing

__all__ = ["database", "erasing", "reading", "usage", "writing"]
