"""Reads for people and monitors: listings, counts and charts."""
