"""Installs Treadle as users do, from a wheel and from git, and runs the main job and the dashboard elsewhere.

python .ci/installed.py PYTHON...
"""

import json
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = ROOT / "examples" / "main-job"
THINGS = 500


def run(*words, cwd):
    done = subprocess.run([str(word) for word in words], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, f"{words}\n{done.stdout}{done.stderr}"
    return done.stdout


def try_out(programs, app):
    app.mkdir()
    shutil.copy(EXAMPLE / "app.yaml", app)
    treadle = programs / "treadle"
    run(programs / "python", EXAMPLE / "make_export.py", "invoices.csv", THINGS, cwd=app)
    run(treadle, "import", "invoices.csv", "--type", "Invoice", cwd=app)
    for workflow in "number_invoices", "add_late_fees":
        job = json.loads(run(treadle, "run", workflow, "invoices:=search for Invoice", "--json", cwd=app))
        assert (job["state"], job["progress"]) == ("done", THINGS), job
    assert len(list(app.glob(".treadle/outbox/*.eml"))) == 2
    run(treadle, "init", "starter", cwd=app)

    serve = [treadle, "serve", "--port", "0", "--json"]
    with subprocess.Popen(serve, cwd=app, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            said = json.loads(server.stdout.readline())
            browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
            browser.open(said["sign_in"], timeout=60)
            assert "number_invoices" in browser.open(f"{said['url']}/jobs", timeout=60).read().decode()
        finally:
            server.terminate()


def main(pythons):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT, cwd=folder)
        sources = {"wheel": next(folder.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
        for number, python in enumerate(pythons):
            programs = folder / f"venv-{number}" / "bin"
            run(python, "-m", "venv", programs.parent, cwd=folder)
            for kind, source in sources.items():
                run(programs / "pip", "install", "--constraint", ROOT / "constraints.txt", source, cwd=folder)
                try_out(programs, folder / f"app-{number}-{kind}")
                run(programs / "pip", "uninstall", "--yes", "treadle", cwd=folder)
                print(f"{run(python, '--version', cwd=folder).strip()}, from {kind}: it works")


if __name__ == "__main__":
    main(sys.argv[1:])
