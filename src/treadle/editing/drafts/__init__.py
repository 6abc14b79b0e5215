"""The draft: keeping it, undoing and merging its edits, and making it live."""
