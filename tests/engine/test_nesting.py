"""Values that are nested deeply work up to the limit. Past it they fail one run, and never the worker."""

import json

import pytest
from support.web import WebServer

from treadle.errors import BadValue
from treadle.values.nesting import MAX_NESTING

APP = """
    shapes:
      Node: {name: text, kids: list of Node}
    workflows:
      fetch:
        steps:
          - http: {url: URL, returns: Node}
            as: reply
          - schedule: send
            with:
              tree: {kids: "${reply's kids}"}
      send:
        parameters: {tree: Node}
        steps:
          - {let: tree, as: same}
          - http: {method: POST, url: URL, json: "${same}"}
          - return: {tree: "${tree}"}
      grow:
        parameters: {tree: {type: Node, optional: yes}, i: {type: number, default: 1}}
        steps:
          - schedule: grow
            with:
              tree: {kids: ["${tree}"]}
              i: ${i + 1}
            only_when: i < 300
"""
TOO_DEEP = f"more than {MAX_NESTING} levels deep"


def tree(levels, siblings=0):
    """Returns JSON that is nested so deep. Each node is an object and a list."""
    return b'{"kids":[' * (levels // 2) + b"]}" + (b",null" * siblings + b"]}") * (levels // 2 - 1)


@pytest.fixture
def h(start):
    with WebServer() as web:
        harness = start(APP.replace("URL", web.url))
        harness.web = web
        yield harness


@pytest.mark.parametrize("siblings", [0, 20])
def test_a_reply_at_the_limit_is_stored_passed_on_and_shown(h, siblings):
    h.web.script((200, body := tree(MAX_NESTING, siblings)))
    assert h.run("fetch").state == "done"
    assert h.web.requests[1].body == body
    assert [json.dumps(h.app.run(run.run).to_json()).count("kids") >= 100 for run in h.runs()] == [True, True]


@pytest.mark.parametrize("levels", [MAX_NESTING + 2, 260, 700, 100_000])
def test_a_deeper_reply_fails_its_run(h, levels):
    h.web.script((200, tree(levels)))
    assert h.run("fetch").state == "failed"
    assert TOO_DEEP in h.runs("failed")[0].error


def test_a_deeper_argument_is_refused(h):
    with pytest.raises(BadValue, match=f"^It is nested {TOO_DEEP}"):
        h.schedule("send", tree=json.loads(tree(MAX_NESTING + 2)))


def test_a_loop_that_wraps_its_value_fails_at_the_limit(h):
    assert h.run("grow").state == "failed"
    [failed] = h.runs("failed")
    assert TOO_DEEP in failed.error
    assert len(h.runs("done")) == MAX_NESTING // 2
