# A public page with a progress bar: its button creates 20 tasks, and shows them being done.
#
#   treadle serve --app examples/progress-page
#   python -m http.server 8080 --bind 127.0.0.1 --directory examples/progress-page/page
#
# Then open http://127.0.0.1:8080/.
settings:
  api:
    origins: [http://127.0.0.1:8080, http://localhost:8080]

constants:
  numbers: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20]
  pause: 250ms

types:
  Task:
    name: text
    done: {type: yes/no, default: no}

workflows:
  create_tasks:
    expose: public
    steps:
      - create: Task
        for_each: numbers
        set:
          name: Task ${this}
        as: tasks
      - schedule: do_task
        for_each: tasks
        interval: ${pause}
        with:
          task: ${this}
      - return:
          names: ${tasks's name}

  do_task:
    parameters:
      task: Task
    steps:
      - change: task
        set:
          done: yes
