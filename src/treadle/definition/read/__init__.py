"""From YAML files, or a stored app, to a tree of nodes whose structure is checked."""
