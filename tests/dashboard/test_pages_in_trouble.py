"""What a page says when something is wrong: with its address, a file, its session or its server."""

import ast
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browsing import press

import treadle
from treadle.web.dashboard.advice import for_pages

SOURCE = Path(treadle.__file__).parent
COMMAND = re.compile(r"(?<![\w-])--[a-z]|\btreadle [a-z]")
# What no page can show, or no control can do.
NOT_FOR_PAGES = [
    "app/auth.py",
    "app/backups.py",
    "app/engine.py",
    "app/loader.py",
    "app/status.py",
    "engine/deploy/apply.py",
    "engine/deploy/loading.py",
    "engine/deploy/renames.py",
    "engine/worker/alerts.py",
    "transfer/notation.py",
]


def messages(node):
    """Yields the texts in a module but for docstrings, with an id in each gap."""
    match node:
        case ast.JoinedStr(parts):
            yield "".join(each.value if isinstance(each, ast.Constant) else "job-1" for each in parts)
        case ast.Constant(str(text)):
            yield text
        case ast.Expr(ast.Constant()):
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from messages(child)


def test_no_message_that_can_reach_a_page_names_a_command_or_a_flag():
    files = [path for layer in ("app", "engine", "transfer", "outside") for path in (SOURCE / layer).rglob("*.py")]
    naming = [
        text
        for path in files
        if path.relative_to(SOURCE).as_posix() not in NOT_FOR_PAGES
        for text in messages(ast.parse(path.read_bytes()))
        if COMMAND.search(text)
    ]
    assert len(naming) > 20
    left = [text for text in map(for_pages, naming) if COMMAND.search(text)]
    # A page sets a simulation's end itself, and puts a command's name in this gap only for the command line.
    assert sorted(left) == ["--until is before --start. Give a later date.", "`treadle job-1 job-1`"]


@pytest.mark.parametrize("javascript", [False])
def test_a_refused_import_offers_its_controls_and_keeps_the_file(server, page):
    def refused(words):
        press(page, "Import")
        expect(page.get_by_role("alert")).to_contain_text(words)
        assert not COMMAND.search(page.locator("main").inner_text())

    page.goto("/import/Task")
    content = 'name,rank,colour\nZoë,"1,500",red\nBad,many,red\n'.encode("cp1252")
    page.get_by_label("A CSV").set_input_files({"name": "tasks.dat", "mimeType": "text/plain", "buffer": content})
    refused("under “Format”")
    page.get_by_label("Format").select_option("csv")
    refused("under “Encoding”")
    page.get_by_label("Encoding").fill("cp1252")
    refused("put colour under “Ignore columns”")
    page.get_by_label("Ignore columns").fill("colour")
    refused("Choose “Decimal mark”")
    page.get_by_label("Decimal mark").select_option(",")
    refused("tick “Skip bad rows”")
    page.get_by_label("Skip bad rows").check()
    press(page, "Import")
    expect(page.get_by_role("status")).to_contain_text("1 created, 0 changed, 1 bad row skipped.")
    assert (server.eval("search for Task's name"), server.eval("search for Task's rank")) == (["Zoë"], [1.5])


def test_a_wrong_address_or_filter_keeps_the_frame_and_what_was_typed(page):
    assert page.goto("/no/such/page").status == 404
    expect(page.get_by_role("link", name="Scheduler")).to_be_visible()
    page.goto("/jobs/")
    expect(page.locator("h1")).to_have_text("Jobs")
    for path, heading in ("/logs?text=x&since=soon&", "Logs"), ("/scheduler?after=soon&", "Scheduler"):
        assert page.goto(f"{path}workflow=remind").status == 400
        expect(page.locator("h1")).to_have_text(heading)
        expect(page.get_by_role("alert")).to_contain_text("soon")
        expect(page.get_by_label("Workflow")).to_have_value("remind")


def test_live_goes_out_with_the_server_or_the_session_and_comes_back(server, page):
    light = page.locator("#live")
    page.get_by_role("heading", name="Workers").select_text()  # which holds the page's updates
    with server.down():
        expect(light).to_have_text("Offline")
        expect(page.get_by_text("The server does not answer")).to_be_visible()
    expect(light).to_have_text("Live")
    expect(page.get_by_text("The server does not answer")).to_be_hidden()

    server.app.auth.sign_out("", everywhere=True)
    expect(light).to_have_text("Signed out")
    expect(page.get_by_role("link", name="Sign in again")).to_be_visible()
    page.context.new_page().goto(server.app.auth.sign_in_path())
    page.bring_to_front()
    expect(light).to_have_text("Live")
    press(page, "Pause all")
    expect(page.get_by_text("Paused all work.")).to_be_visible()


def test_a_run_with_many_steps_offers_the_rest(shop, monkeypatch):
    monkeypatch.setattr("treadle.app.dashboard.runs.MOST_STEPS", 1)
    h = shop()
    h.run("create_tasks", total=1)
    page = h.open("/runs/run-1")
    assert "And 2 more." in page.text and "change: task" not in page.text
    assert "change: task" in page.follow("Show all of them").text
