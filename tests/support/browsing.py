"""What tests do in a browser, in a user's terms."""

import os
import shutil
from contextlib import contextmanager

import pytest
from support.sites import trust_the_proxy
from support.web import PATIENCE

# Users' values may be shortened, and a wide table or a map may scroll.
CUT_OFF = """() => {
  const found = [], pen = document.createElement("canvas").getContext("2d");
  const labels = "a, button, label, summary, th, dt, h1, h2, select, input, .tag, .state, .id";
  for (const each of document.querySelectorAll(labels)) {
    if (!each.checkVisibility() || each.closest(".skip, .unseen, .map, .grid td, .workers, .slot")) continue;
    const box = each.getBoundingClientRect(), style = getComputedStyle(each);
    const text = each.selectedOptions?.[0]?.text ?? each.placeholder ?? each.textContent.trim();
    let isCut = style.display !== "inline" && each.scrollWidth > each.clientWidth + 1 && !each.value;
    if (each.matches("select, input:placeholder-shown")) {
      pen.font = `${getComputedStyle(each, each.placeholder ? "::placeholder" : null).fontSize} ${style.fontFamily}`;
      isCut = text.length < 40 && pen.measureText(text).width > each.clientWidth - (each.placeholder ? 20 : 36);
    }
    for (let above = each.parentElement; above && !above.matches(".scroll"); above = above.parentElement) {
      const edge = above.getBoundingClientRect();
      const cuts = above === document.body || getComputedStyle(above).overflowX !== "visible";
      isCut ||= cuts && (box.right > edge.right + 1 || box.left < edge.left - 1);
    }
    const table = each.closest(".scroll:has(.stack)");
    isCut ||= innerWidth < 860 && table && box.right > table.getBoundingClientRect().right + 1;
    if (isCut) found.push(`${location.pathname}: ${text}`);
  }
  return found;
}"""


def chromium():
    """A fixture, but not for the whole session: while Playwright runs, its thread cannot start another event loop."""
    from playwright.sync_api import expect, sync_playwright  # here, since the tests of dependencies' floors lack it

    if not (program := shutil.which("chromium")):
        assert not os.environ.get("CI"), "CI skips nothing, and Chromium is not installed"
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[trust_the_proxy()])


@contextmanager
def signed_in_page(browser, server, monkeypatch, *, javascript=True):
    """Signed in. In this and any other tab, `goto` takes a path within the dashboard, wherever that is served.

    A script's error, a dialog, a request that leaves the dashboard, or anything that the content policy stops fails
    the test.
    """
    from playwright.sync_api import Locator, Page

    def click_and_load(locator, **how):
        """A click waits only for the next page to begin, and its fields can be used before its scripts have run."""
        click(locator, **how)
        locator.page.wait_for_load_state()

    goto, click, faults = Page.goto, Locator.click, []
    monkeypatch.setattr(Locator, "click", click_and_load)
    monkeypatch.setattr(Page, "goto", lambda tab, to, **how: goto(tab, server.site + to if to[0] == "/" else to, **how))
    with browser.new_context(java_script_enabled=javascript) as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        context.on("request", lambda sent: sent.url.startswith(f"{server.site}/") or faults.append(sent.url))
        page = context.new_page()
        page.goto(server.app.auth.sign_in_path())
        yield page
    assert not faults


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()
