"""What the compiler knows of a draft: its problems, each field's scope and value, and each workflow's cost."""
