"""Treadle over HTTP.

`site` puts the routes together, and `server` runs them beside a worker. Every route reaches the database through
one `Backend`, and `api/` holds the routes for programs.
"""
