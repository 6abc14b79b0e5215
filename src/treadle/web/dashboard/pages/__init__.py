"""A module for each part of the dashboard. A page is a function from a visit to a response, run in a thread."""
