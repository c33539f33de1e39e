"""Alembic runs this file, with the connection that `upgrade` gave it."""

from alembic import context

from agentq.archive.tables import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
