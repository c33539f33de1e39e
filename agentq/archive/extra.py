"""Whether the archive's libraries are there. They are an extra."""

from importlib.util import find_spec


def is_installed() -> bool:
    return bool(find_spec("sqlalchemy") and find_spec("alembic"))
