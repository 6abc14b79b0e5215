"""Pages about runs and jobs hide a secret that a reply has put in the data."""

from support.web import WebServer

SECRET = "sk-live-4f9a8b7c6d5e"
APP = """
types:
  Note: {text: text}
workflows:
  call:
    steps:
      - http: {url: URL, headers: {X-Key: "${env TOKEN}"}, returns: {word: text, words: list of text}}
        as: reply
      - {schedule: keep, with: {word: "${reply's word}", words: "${reply's words}"}}
      - {schedule: keep, with: {word: "${reply's word}"}, after: 1d, key: "${reply's word}"}
      - return: {word: "${reply's word}"}
  keep:
    parameters: {word: text, words: {type: list of text, optional: yes}}
    steps:
      - {create: Note, set: {text: "${word} ${words:last item}"}}
"""


def test_arguments_inputs_results_and_keys_hide_it(shop):
    with WebServer() as web:
        web.script((200, {"word": SECRET, "words": [f"{n} {SECRET}" for n in range(40)]}))
        h = shop(APP.replace("URL", f'"{web.url}"'), TOKEN=SECRET)
        job = h.run("call").job
    for path in (f"/jobs/{job}", "/logs", "/scheduler", *(f"/runs/{run.run}" for run in h.runs())):
        page = h.client.get(f"/ops{path}").text
        assert "[env TOKEN]" in page and SECRET not in page, path
    assert h.eval("search for Note's text") == [f"{SECRET} 39 {SECRET}"]
