"""Alembic runs this with the connection, already in a transaction, that `schema.run_revisions` gives it."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
