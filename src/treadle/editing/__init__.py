"""Changes an app's YAML files as text, in a draft. It needs no HTTP."""
