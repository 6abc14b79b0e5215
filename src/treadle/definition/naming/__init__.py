"""Where an app names what it declares, and a stored version under new names."""
