"""Connections to SQLite and PostgreSQL, and all that differs between the two."""
