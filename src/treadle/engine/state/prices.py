"""Workload units, at the prices that Bubble publishes. Calls price their own bytes."""

ACTION = 0.6
SCHEDULED_RUN = 0.1
THING_WRITTEN = 0.5
THING_DELETED = 0.1
SEARCH = 0.3
AGGREGATE = 0.2
THING_READ = 0.015
CHARACTER = 0.000003
TRIGGER = 0.05
