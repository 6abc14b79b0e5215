# A cascading delete, from the bottom up: a project goes only when its tasks and their comments have gone.
types:
  Project:
    name: text
  Task:
    name: text
    project: Project
  Comment:
    task: Task

workflows:
  add_project:
    parameters:
      name: text
      tasks: list of text
    steps:
      - create: Project
        as: project
        set:
          name: ${name}
      - create: Task
        for_each: tasks
        as: created
        set:
          project: ${project}
          name: ${this}
      - create: Comment
        for_each: created
        set:
          task: ${this}

  delete_project:
    parameters:
      project: Project
    steps:
      - schedule: delete_task
        for_each: search for Task(project = project)
        with:
          task: ${this}
        then:
          schedule: delete_empty_project
          with:
            project: ${project}

  delete_task:
    parameters:
      task: Task
    steps:
      - delete: search for Comment(task = task)
      - delete: task

  delete_empty_project:
    parameters:
      project: Project
    steps:
      # A task may have been added meanwhile, and `then` also runs after failed items.
      - fail: The project still has tasks
        only_when: search for Task(project = project):count > 0
      - delete: project
