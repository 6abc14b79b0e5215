"""Things that are yet to be written, in temporary tables, where they are checked and from where they are copied.

Only one connection sees those tables, they go when it does, and writing to them holds up no other writer.
"""
