"""Alembic revisions. `schema.upgrade` runs them."""
