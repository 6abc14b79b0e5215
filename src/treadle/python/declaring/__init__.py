"""Reads an app's classes and functions, and writes them out as a part of its definition."""
