"""A module for each part of the dashboard. A page is a function from a context to a response, run in a thread."""
