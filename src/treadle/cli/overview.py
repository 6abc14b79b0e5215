"""What `treadle --help` prints."""

TEXT = """\
Usage: treadle [OPTIONS] COMMAND [ARGS]...

  Backend workflows whose loops finish, do each item once, show where they are
  and cannot run away.

  Begin with `treadle init DIR`. --app DIR and --json go after any command.

Options:
  --version  Show the version and exit.
  --help     Show this message and exit.

Commands:
  init         Make a small app to start from.
  check        Find an app's problems, each with its file, line and fix.
  schema       Print the app file's JSON Schema, for editors.
  deploy       Make these files the current app, and list what changes.
  run          Start a job and work on it until it ends.
  schedule     Start a job, and leave it for a worker.
  follow       Work on one job until it ends, or is held or paused.
  work         Work on all jobs, calendars and triggers.
  serve        Serve the dashboard and the APIs, and work on all jobs.
  sign-in      Print a link that signs in to the dashboard once.
  token        Create, list and revoke the tokens of the APIs.
  jobs         List jobs, or show one.
  runs         List runs, oldest first, or show one step by step.
  recurring    List cron lines and recurrences, with their next times.
  cancel       End jobs or runs for good.
  pause        Hold back jobs until they are resumed.
  resume       Let paused jobs go on.
  retry        Make failed and held runs wait again.
  upgrade      Move waiting runs to the current version of their workflow.
  eval         Read data with an expression.
  import       Create or change things from a file or a folder.
  export       Write all things of a type as CSV, xlsx or JSON Lines.
  simulate     Show what would happen, on a copy and with nothing sent.
  rename       Carry data over to a type's or a field's new name.
  retype       Convert the data of fields whose type has changed.
  drop         Delete the data of a type or a field that has left the app.
  status       Show workers, backlog, lag and held work.
  backup       Write the whole database to a file.
  restore      Put a backup into the database.
  from-bubble  Make an app from a Bubble app's export.
"""
