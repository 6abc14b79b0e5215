"""A server that watches the files goes on with its app through a rename, and takes the new one after the command."""

import os
import subprocess
import sys

from support.processes import wait_until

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
