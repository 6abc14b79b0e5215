import pytest

APP = """
types:
  Note: {text: text}
workflows:
  add:
    parameters: {text: text}
    once_per: text
    steps:
      - create: Note
        set:
          text: ${text}
      - fail: No ${text}
        only_when: text contains "bad"
      - return:
          text: ${text}
  fill:
    parameters: {left: number}
    steps:
      - create: Note
        set:
          text: ${left} ${random string(500)}
      - schedule: fill
        with:
          left: ${left - 1}
        only_when: left > 1
  forever:
    steps:
      - schedule: forever
  costly:
    budget: 2
    max_loops: none
    steps:
      - schedule: costly
"""


@pytest.fixture
def treadle(treadle):
    treadle.write(APP)
    return treadle
