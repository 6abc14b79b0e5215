settings:
  email: {from: app@example.com, server: outbox}
options:
  Status: [Open, Done]
types:
  Task:
    name: {type: text, index: yes}
    rank: number
    due: date
    urgent: yes/no
    status: Status
    parent: Task
    tags: list of text
  Note: {text: text}
workflows:
  fill:
    parameters: {names: list of text}
    once_per: names:first item
    steps:
      - create: Task
        as: top
        set: {name: Größe ✓, rank: 0.1, due: "2027-01-31 09:00", urgent: yes, status: Open, tags: [a, b, a]}
      - create: Task
        for_each: names
        as: tasks
        set: {name: "${this}", parent: "${top}"}
      - schedule: walk
        with: {tasks: "${tasks}"}
      - schedule: finish
        for_each: tasks
        interval: 1m
        with: {task: "${this}"}
        then:
          schedule: note
          with: {text: "${job's done} of ${tasks:count} finished"}
  walk:
    parameters:
      tasks: list of Task
      index: {type: number, default: 1}
    steps:
      - change: tasks:item# index
        set: {rank: "${index}"}
      - schedule: walk
        after: 1m
        with: {tasks: "${tasks}", index: "${index + 1}"}
        only_when: index < tasks:count
  finish:
    parameters: {task: Task}
    steps:
      - change: task
        set: {status: Done}
  note:
    parameters: {text: text}
    steps:
      - {create: Note, set: {text: "${text}"}}
  mail:
    steps:
      - {create: Note, as: first, set: {text: before}}
      - email: {to: "${env OWNER}", subject: Hello, body: Hello}
      - {create: Note, set: {text: "after ${first's text}"}}
  fussy:
    steps:
      - fail: Not yet
        only_when: search for Note(text = "ready") is empty
  daily:
    cron: 0 12 * * *
    steps:
      - {create: Note, set: {text: tick}}
