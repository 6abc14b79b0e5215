# Every night at three, local time: look at each user in a run of its own, then report.
settings:
  timezone: Europe/Berlin
  email:
    from: app@example.com
    server: outbox
    alerts: ops@example.com

types:
  User:
    active: {type: yes/no, default: yes}

workflows:
  add_user:
    parameters:
      address: text
    steps:
      - create: User
        set:
          email: ${address}

  nightly:
    cron: 0 3 * * *
    steps:
      - schedule: check_user
        for_each: search for User
        with:
          user: ${this}
        then:
          schedule: report
          with:
            done: ${job's done}
            failed: ${job's failed}

  check_user:
    parameters:
      user: User
    only_when: user's active is yes and user's Modified Date + days:30 < current date/time
    steps:
      - change: user
        set:
          active: no
      - email:
          to: ${user's email}
          subject: Your account is asleep
          body: Nothing has happened in it for 30 days.

  report:
    parameters:
      done: number
      failed: number
    steps:
      - email:
          to: ops@example.com
          subject: Nightly check
          body: ${done} checked, ${failed} failed.
