"""Bubble's expression language: parsed, typed and compiled to closures once. No database, no network."""
