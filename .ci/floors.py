"""Tests Treadle with the oldest version of each dependency that pyproject.toml allows.

python .ci/floors.py install FOLDER
python .ci/floors.py test FOLDER
"""

import os
import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ("aiosmtpd", "hypothesis", "jsonschema", "openpyxl", "psutil", "pytest", "pytest-xdist", "trustme")
# Between them they reach every dependency.
TESTS = """
    cli/test_cli_looking.py
    cli/test_cli_project.py
    dashboard/test_dashboard_access.py
    definition/test_yaml.py
    engine/test_calendar.py
    expression/test_operators.py
    operations/test_metrics.py
    outside/test_environment.py
    outside/test_guard.py
    outside/test_requests.py
    python/test_annotations.py
    python/test_transactions.py
    releases/test_releases.py
    transfer/test_export.py
    transfer/test_import_forms.py
    web/test_serve_command.py
    web/test_workflow_api.py
""".split()  # noqa: SIM905


def at_floor(requirement):
    found = re.fullmatch(r"([\w.\[\]-]+)>=([\w.]+)(?:,<[\w.]+)?(;.*)?", requirement)
    if found is None:
        sys.exit(f"pyproject.toml: `{requirement}` has no floor. Write it as NAME>=VERSION.")
    return f"{found[1]}=={found[2]}{found[3] or ''}"


def install(folder):
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project, extras = settings["project"], settings["project"]["optional-dependencies"]
    floors = map(at_floor, [*settings["build-system"]["requires"], *project["dependencies"], *extras["postgres"]])
    tools = [at_floor(each) for each in extras["dev"] if not each.startswith(project["name"])]
    venv.create(folder, clear=True, with_pip=True)
    pip = [folder / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, *floors, *(each for each in tools if each.partition("==")[0] in TOOLS)], check=True)
    subprocess.run([*pip, "--no-build-isolation", "--no-deps", ROOT], check=True)


def test(folder):
    environ = os.environ | {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    command = [folder / "bin" / "pytest", "-q", "-n", "2", *(f"tests/{name}" for name in TESTS)]
    sys.exit(subprocess.run(command, cwd=ROOT, env=environ).returncode)


if __name__ == "__main__":
    {"install": install, "test": test}[sys.argv[1]](Path(sys.argv[2]).resolve())
