"""`once_per` over a list whose runs have arguments that are computed from their items."""

APP = """
    types:
      Note: {text: text}
    workflows:
      note:
        parameters: {numbers: list of number, total: number, word: text}
        once_per: total
        steps:
          - create: Note
            set:
              text: ${word} ${numbers:first item} ${numbers:count} ${total}
      all:
        parameters: {numbers: list of number}
        steps:
          - schedule: note
            for_each: numbers
            batch: 2
            with:
              numbers: ${this}
              total: ${this:sum}
              word: sum
            as: runs
          - return:
              runs: ${runs}
"""


def test_the_batches_that_are_left_keep_their_own_arguments(start):
    h = start(APP)
    first, repeat, second, third = h.run("all", numbers=[1, 4, 2, 3, 5, 6, 7]).result["runs"]
    assert h.eval("search for Note's text") == ["sum 1 2 5", "sum 5 2 11", "sum 7 1 7"]
    assert first == repeat and len({first, second, third}) == 3
