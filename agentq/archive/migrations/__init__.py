"""Brings an archive's tables up to date, with Alembic."""

import threading
from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table

from agentq.archive.tables import VERSION, VERSION_TABLE

# Alembic keeps its context in globals.
_upgrading = threading.Lock()


def is_current(connection: Connection) -> bool:
    """A newer archive counts, since migrations only add."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    found = connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE)))
    return bool(found and found >= VERSION)


def upgrade(connection: Connection) -> None:
    """Within the connection's transaction, so that it is done wholly or not at all."""
    from alembic import command  # Alembic is slow to import, and is needed once.
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _upgrading:
        if not is_current(connection):  # Another process may have been first.
            command.upgrade(config, VERSION)
