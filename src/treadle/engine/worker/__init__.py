"""The worker's loop: batches of runs, their calls, and its periodic tasks."""
