"""All that differs between SQLite and PostgreSQL. `base` is the contract, and `address` chooses a backend."""
