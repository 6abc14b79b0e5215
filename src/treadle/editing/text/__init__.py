"""An app's YAML files: reading them, and changing one span of their text."""
