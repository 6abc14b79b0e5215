"""PostgreSQL: writers that overlap, and workers on any machine."""
