"""The commands that Treadle adds to `manage.py`."""
