"""The state of runs and jobs within one transaction, and the app that it works with."""
