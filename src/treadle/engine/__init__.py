"""Runs workflows and keeps the promises about them. docs/architecture.md follows one run through it."""
