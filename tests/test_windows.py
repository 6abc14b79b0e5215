"""On Windows every way in says to use WSL, and other projects' tests still run."""

import subprocess
import sys

import pytest

# The standard library chooses its own parts by the platform, so those are loaded first.
WINDOWS = """
import asyncio, shutil, subprocess, sys, tempfile, zoneinfo
sys.platform, sys.modules["fcntl"] = "win32", None
"""


def on_windows(code, first=""):
    return subprocess.run([sys.executable, "-c", first + WINDOWS + code], capture_output=True, text=True)


def test_the_command_says_to_use_wsl():
    done = on_windows("from treadle.cli import main; sys.exit(main(['check']))")
    assert done.returncode == 2 and "WSL" in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr


def test_importing_says_to_use_wsl():
    assert "WSL" in on_windows("import treadle").stderr


@pytest.mark.parametrize("code", ["from treadle import App", "from treadle.testing import Sandbox"])
def test_using_the_engine_is_refused(code):
    assert on_windows(code).stderr.splitlines()[-1].startswith("ImportError: Treadle does not run on Windows")


def test_the_pytest_plugin_loads_in_silence():
    done = on_windows("import treadle.testing.plugin", first="import pytest")
    assert (done.returncode, done.stderr) == (0, "")
