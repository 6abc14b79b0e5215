import pytest

APP = """
    settings:
      timezone: Europe/Berlin
      email: {from: app@example.com, server: outbox}
    types:
      Note: {text: text, n: number, day: date}
    workflows:
      add:
        parameters:
          text: {type: text, optional: yes}
          n: {type: number, default: 0}
          day: {type: date, optional: yes}
        steps:
          - create: Note
            set:
              text: ${text}
              n: ${n}
              day: ${day}
          - fail: Note ${n} is too big ${text}
            only_when: n > 100
          - fail: Below zero
            only_when: n < 0
          - return:
              twice: ${n * 2}
      add_all:
        parameters: {numbers: list of number}
        steps:
          - schedule: add
            for_each: numbers
            with:
              n: ${this}
      bump:
        parameters: {note: Note}
        steps:
          - change: note
            set:
              n: ${note's n + 1}
      sign_up:
        parameters: {address: text}
        once_per: address
        steps:
          - create: User
            set:
              email: ${address}
      begin:
        steps:
          - schedule: forever
      forever:
        steps:
          - schedule: forever
"""


@pytest.fixture
def treadle(treadle):
    """The command, on an app that a test may write over."""
    treadle.write(APP)
    return treadle
