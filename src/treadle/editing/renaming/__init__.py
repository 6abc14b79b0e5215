"""Renames that rewrite their uses."""
