"""Text that a `return` step gives stays text when it is empty, at every way out."""

APP = """
    types:
      Note: {text: text}
    shapes:
      Card: {name: text, size: number}
    workflows:
      inner:
        steps: [{return: {text: ""}}]
      give:
        expose: token
        parameters:
          text: {type: text, optional: yes}
          card: {type: Card, optional: yes}
          none: {type: yes/no, default: no}
        steps:
          - {use: inner, as: used}
          - {return: {maybe: ""}, only_when: "none is no and text is not empty"}
          - {return: {maybe: "${empty}"}, only_when: none}
          - return:
              text: ${text}
              written: ""
              parts: ${"a,,b":split by ","}
              card: ${card}
              used: ${used}
              is_empty: ${used's text is empty}
              number: ${card's size}
"""
RESULT = {
    "text": "",
    "written": "",
    "parts": ["a", "", "b"],
    "card": {"name": "", "size": None},
    "used": {"text": ""},
    "is_empty": True,
    "number": None,
}


def test_the_reply_and_the_job_have_empty_text(serve):
    served = serve(APP)
    reply = served.api.post("wf/give", json={"card": {}})
    assert reply.json()["response"] == RESULT
    assert served.api.get(f"jobs/{served.job_of(reply)}").json()["result"] == RESULT


def test_what_is_written_as_no_value_stays_null(serve):
    served = serve(APP)
    replies = [served.api.post("wf/give", json=given).json()["response"] for given in ({"text": "a"}, {"none": True})]
    assert replies == [{"maybe": ""}, {"maybe": None}]


def test_openapi_says_which_text_is_never_null(serve):
    done = serve(APP).api.get("openapi.json").json()["paths"]["/wf/give"]["post"]["responses"]["200"]
    fields = done["content"]["application/json"]["schema"]["anyOf"][0]["properties"]["response"]["properties"]
    assert (fields["text"], fields["maybe"]) == ({"type": "string"}, {"anyOf": [{"type": "string"}, {"type": "null"}]})
