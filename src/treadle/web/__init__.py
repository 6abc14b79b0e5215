"""Treadle over HTTP.

`server` puts the routes together, and runs them beside a worker. Every route reaches the app through one `Backend`.
`api/` holds the routes for programs, and `dashboard/` those for people.
"""
