"""SQLite: one writer at a time, and workers that share one machine."""
