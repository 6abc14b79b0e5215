"""Workflows as Python functions. `treadle` itself exports the public names."""
