# yaml-language-server: $schema=app.schema.json
#
# A value is literal unless it holds ${an expression}. After a change, run `treadle check`.
settings:
  timezone: UTC
  email:
    from: app@example.com
    # Mail is written to .treadle/outbox/. To send it, put TREADLE_SMTP_URL in a file named .env.
    server: outbox

types:
  Task:
    name: text
    done: {type: yes/no, default: no}

workflows:
  # A loop: it schedules itself until its counter reaches the total.
  #   treadle run create_tasks total=1000
  create_tasks:
    parameters:
      total: number
      current: {type: number, default: 1}
    steps:
      - create: Task
        set:
          name: Task ${current}
      - schedule: create_tasks
        with:
          total: ${total}
          current: ${current + 1}
        only_when: current < total

  # On a list: one run for each item, and then one more when all have ended.
  #   treadle run finish_all
  finish_all:
    steps:
      - schedule: finish
        for_each: search for Task(done = no)
        with:
          task: ${this}
        then:
          schedule: report
          with:
            finished: ${job's done}

  finish:
    parameters:
      task: Task
    steps:
      - change: task
        set:
          done: yes

  report:
    parameters:
      finished: number
    steps:
      - email:
          to: you@example.com
          subject: ${finished} tasks are finished
          body: Nothing is left to do.
