"""The engine's own tables: runs, jobs, history, schedules, limits and workers."""
