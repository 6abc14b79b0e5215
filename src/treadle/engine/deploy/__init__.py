"""Which app is current, and what a change of app does to data and waiting runs."""
