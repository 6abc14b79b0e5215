"""Performs the steps of one run, under its limits."""
