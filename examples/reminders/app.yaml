# A reminder the day before a meeting. It moves when the date changes, and goes when the meeting does.
settings:
  email:
    from: app@example.com
    server: outbox

types:
  Meeting:
    guest: text
    starts: date

workflows:
  book:
    parameters:
      guest: text
      starts: date
    steps:
      - create: Meeting
        set:
          guest: ${guest}
          starts: ${starts}

  move:
    parameters:
      meeting: Meeting
      starts: date
    steps:
      - change: meeting
        set:
          starts: ${starts}

  call_off:
    parameters:
      meeting: Meeting
    steps:
      - delete: meeting

  keep_reminder:
    trigger: Meeting
    only_when: thing before's starts is not thing now's starts
    steps:
      # The key replaces the reminder that is waiting.
      - schedule: remind
        at: thing now's starts + days:-1
        key: reminder for ${thing now's unique id}
        with:
          meeting: ${thing now}
        only_when: thing now's starts is not empty
      - cancel_key: reminder for ${thing before's unique id}
        only_when: thing now's starts is empty

  remind:
    parameters:
      meeting: Meeting
    steps:
      - email:
          to: ${meeting's guest}
          subject: See you on ${meeting's starts:formatted as("MMMM d")}
          body: Your meeting starts at ${meeting's starts:formatted as("HH:mm")}.
