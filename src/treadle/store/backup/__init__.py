"""Copies of a whole database, and their file format."""
