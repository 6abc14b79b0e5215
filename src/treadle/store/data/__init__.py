"""The tables of an app's things."""
