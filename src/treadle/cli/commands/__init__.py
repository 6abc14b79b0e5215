"""The commands, by topic. `program.py` lists the topics."""
