"""From nodes to the model: types, workflows, steps and settings."""
