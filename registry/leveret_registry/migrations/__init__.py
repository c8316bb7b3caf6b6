"""Alembic's migrations, which the registry applies when it starts."""
