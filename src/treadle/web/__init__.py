"""Treadle over HTTP.

`site` puts the routes together, and `server` runs them beside a worker. Every route reaches the database through
one `Backend`, `api/` holds the routes for programs, and `dashboard/` those for people.
"""
