"""An app whose workflows depend on each other in every way, and drafts made from texts."""

import textwrap

from treadle.editing.edits import Edit
from treadle.editing.text.app_files import AppFiles

TANGLED = """\
constants: {limit: 3, pause: 2h}
options:
  Plan:
    Free: {seats: 1}
    Paid: {seats: 9}
shapes:
  Page: {names: list of text, next: number}
services:
  crm: {url: "https://crm.example.com"}
types:
  Task: {name: text, rank: number, plan: Plan, owner: User}
workflows:
  nightly:
    cron: 0 2 * * *
    steps:
      - schedule: remind
      - schedule: score
        for_each: search for Task(plan = Plan.Paid)
        with: {task: "${this}"}
        then:
          schedule: report
          with: {total: "${job's results's points:sum}"}
  remind:
    steps:
      - schedule: remind
        after: ${pause}
  score:
    parameters: {task: Task}
    steps:
      - use: count
        with: {name: "${task's name}"}
        as: counted
      - return: {points: "${counted's same * task's plan's seats}"}
  count:
    parameters: {name: text}
    steps:
      - return: {same: "${search for Task(name = name):count}"}
  report:
    parameters:
      total: number
      page: {type: number, default: "${limit}"}
    steps:
      - http: {service: crm, url: /names, returns: Page}
        as: reply
      - create: Task
        set: {name: "${reply's names:first item}", plan: Free}
      - schedule: report
        with: {total: "${total}", page: "${page - 1}"}
        only_when: page > 0
  audit:
    trigger: Task
    only_when: thing now's rank > limit
    steps:
      - schedule: report
        with: {total: "${thing now's rank}"}
"""


def files_of(text, **more):
    texts = {"app.yaml": text} | {f"workflows/{name}.yaml": each for name, each in more.items()}
    return AppFiles().with_texts({name: textwrap.dedent(each) for name, each in texts.items()})


def edited(files, path, value):
    edit = Edit(files)
    edit.set(path, value)
    return edit.files
