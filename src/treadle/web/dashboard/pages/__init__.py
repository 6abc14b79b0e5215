"""A module for each part of the dashboard. A page is a function that returns a response, and runs in a thread."""
