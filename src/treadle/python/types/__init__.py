"""Converts between Python's objects and Treadle's values."""
