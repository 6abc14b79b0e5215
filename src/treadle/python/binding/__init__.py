"""Binds classes and functions to one definition of the app, to convert their fields and arguments."""
