"""A server goes on through a rename, and so do its tokens and their keys."""

import os
import subprocess
import sys

from support.processes import wait_until

from treadle.editing.drafts.draft import Draft
from treadle.editing.drafts.going_live import make_live

CODE = """
    import treadle

    app = treadle.App()

    @app.type
    class Item(treadle.Thing):
        title: str

    @app.transaction(expose="token")
    def add(run: treadle.Run, text: str) -> list[str]:
        run.create(Item, title=text)
        return [item.title for item in run.search(Item)]
"""


def test_a_field_renamed_in_python(command, tmp_path, environ):
    served = command("workflows: {}")
    served.write(CODE, "app.py")
    served.start().api.headers["Connection"] = "close"

    def add(text):
        return served.api.post("wf/add", json={"text": text}).json()["response"]["result"]

    assert add("Bolt") == ["Bolt"]
    served.write(CODE.replace("title", "name"), "app.py")
    wait_until(lambda: "treadle rename Item --field title --to name" in served.log)
    assert add("Nut") == ["Bolt", "Nut"]
    rename = [sys.executable, "-m", "treadle", "rename", "Item", "--field", "title", "--to", "name"]
    subprocess.run(rename, cwd=tmp_path, env=os.environ | environ, check=True)
    wait_until(lambda: served.log.count("Serving") == 2)
    assert add("Screw") == ["Bolt", "Nut", "Screw"]


TWO = """
settings: {data_api: [Note, Secret]}
types:
  Note: {text: text}
  Secret: {code: text}
workflows:
  add: {expose: token, steps: [{create: Note, set: {text: added}}]}
  wipe: {expose: token, steps: [{delete: search for Note}]}
"""


def test_a_token_and_its_keys_stay_with_what_it_was_given(serve):
    served = serve(TWO)
    shop, key = served.client(served.new_token("shop", workflows=("add",), types=("Note",))), {"Idempotency-Key": "k"}
    job = shop.post("wf/add", headers=key).links["monitor"]
    draft = Draft(served.folder)
    with draft.edit("Swap") as edit:
        for section, one, other in ("workflows", "add", "wipe"), ("types", "Note", "Secret"):
            for old, new in (one, "spare"), (other, one), ("spare", other):
                edit.rename((section, old), new)
    make_live(draft, served.app)
    assert shop.post("wf/add").status_code == 401  # at once, while the server still has the tokens as they were
    assert shop.post("wf/wipe", headers=key).links["monitor"] == job
    assert shop.get("obj/note").status_code == 401
    assert [each["text"] for each in shop.get("obj/secret").json()["response"]["results"]] == ["added"]
