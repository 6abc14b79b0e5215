"""Apps that tests in several folders run."""

EVERY_SECOND = """
types:
  Tick: {due: date}
workflows:
  tick:
    cron: "* * * * * *"
    catch_up: all
    overlap: allow
    steps:
      - create: Tick
        set:
          due: ${scheduled date/time}
"""
