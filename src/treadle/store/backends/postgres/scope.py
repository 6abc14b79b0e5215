"""What keeps apart the apps in different schemas of one database, which share advisory locks and notifications.

All of it follows from where Treadle's tables are, so an application's connection agrees whatever its `search_path`.
"""

SCHEMA = "(pg_identify_object_as_address(1259, to_regclass('treadle_state'), 0)).object_names[1]"  # 1259 is pg_class

# A number for the schema that has the tables, or will get them. It is 0 for `public`, which keeps the app lock there
# the one that 0.1.0 takes.
SCOPE = f"((hashtext(coalesce({SCHEMA}, current_schema())) # hashtext('public')) & 2147483647)"
CHANNEL = f"'treadle_' || {SCOPE}"


def space(kind: int) -> str:
    """Returns the SQL for the first key of one kind of advisory lock, from 0 to 255.

    Unlike SCOPE it is a constant to the planner. It changes with a restore, which the app lock keeps others out of.
    """
    return f"((CAST(CAST('treadle_state' AS regclass) AS integer) << 8) + {kind})"
