"""The expression field in Chromium: by mouse, by keyboard, with awkward text and with a slow server."""

import pytest
from playwright.sync_api import expect
from support.editor import in_panel, pick, settled, step

from treadle.editing.drafts.draft import Draft
from treadle.expression.compiler import compile_value
from treadle.expression.model import Scope
from treadle.values.types import TEXT, Schema

PLACE_OF = """(field, words) => {
  let offset = field.value.indexOf(words) + 1;
  for (const { firstChild: text } of field.previousElementSibling.children) {
    if (offset < text.length) {
      const range = new Range(), outer = field.getBoundingClientRect();
      range.setStart(text, offset);
      const { x, y, height } = range.getClientRects()[0];
      return { x: x - outer.x, y: y - outer.y + height / 2 };
    }
    offset -= text.length;
  }
}"""


@pytest.fixture
def note(page):
    page.goto("/editor/workflows/plan")
    page.locator("#step-0").click()
    settled(page)
    return page.get_by_role("combobox", name="note", exact=True)


def marked(control, kind):
    return control.locator("..").locator(f".behind > .{kind}")


def panel(page):
    return page.locator(".assist[aria-busy=false]")


def click_piece(control, words):
    """Clicks where the twin shows some words, which is right only if the textarea has them in the same place."""
    control.click(position=control.evaluate(PLACE_OF, words))
    panel(control.page).wait_for()


def saved(server, page):
    page.keyboard.press("Control+Enter")
    settled(page)
    return Draft(server.folder).state().files.get(step(0, "set", "note"))


@pytest.mark.parametrize("before", ["👩‍👩‍👧 " + "long words " * 12, "שמש\nבדרך 😀 "], ids=["wrapped", "right to left"])
def test_a_wrong_piece_is_marked_and_is_swapped_by_mouse(server, page, note, before):
    note.fill(before + "${title:uppercas:trimmed} ${rank}")
    saved(server, page)
    page.reload()
    expect(marked(note, "wrong")).to_have_text("uppercas")
    assert "".join(marked(note, "dynamic:not(.sign)").all_text_contents()) == "title:uppercas:trimmedrank"
    click_piece(note, "uppercas")
    pick(page, "lowercase")
    expect(marked(note, "wrong")).to_have_count(0)
    click_piece(note, "trimmed")
    expect(marked(note, "chosen")).to_have_text(":trimmed")
    in_panel(page, "Remove")
    expect(note).to_have_value(before + "${title:lowercase} ${rank}")
    page.keyboard.press("Control+z")
    assert saved(server, page) == before + "${title:lowercase:trimmed} ${rank}"
    page.get_by_role("button", name="Undo").click()
    expect(marked(note, "wrong")).to_have_text("uppercas")


def test_a_piece_is_swapped_by_keyboard(server, page, note):
    note.fill("${rank:floor + 1}")
    for _ in " + 1}r":
        page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("listbox", name="Replace floor")).to_be_visible()
    page.keyboard.press("ArrowDown")
    expect(page.get_by_role("listbox").get_by_role("option", selected=True)).to_have_accessible_name("ceiling")
    page.keyboard.press("Enter")
    assert saved(server, page) == "${rank:ceiling + 1}"


def test_a_search_is_built_from_its_rows_and_each_change_can_be_undone(page, note):
    note.fill("😀 ${search for Task:count}")
    click_piece(note, "Task")
    for name, value in ("rank", "rank"), ("name", "title"):
        panel(page).get_by_label("Add a constraint").select_option(name)
        pick(page, value)
    panel(page).get_by_label("Sort by").select_option("rank")
    panel(page).get_by_role("checkbox", name="descending").check()
    expect(panel(page).get_by_role("checkbox", name="descending")).to_be_focused()
    panel(page).get_by_label("Sort key 2").select_option("name")
    panel(page).get_by_label("Ignore empty constraints").check()
    rest = ":ignoring empty constraints:sorted by(rank descending, name):count}"
    in_panel(page, "Remove constraint 1")
    expect(note).to_have_value("😀 ${search for Task(name = title)" + rest)
    note.press("Control+z")
    expect(note).to_have_value("😀 ${search for Task(rank = rank, name = title)" + rest)
    click_piece(note, "Task")
    in_panel(page, "Value of constraint 2")
    pick(page, "empty")
    expect(note).to_have_value("😀 ${search for Task(rank = rank, name = empty)" + rest)


def test_what_is_typed_is_the_value(server, page, note):
    note.press_sequentially('"a" \\ ${HOME} ')
    click_piece(note, "HOME")
    in_panel(page, "Keep ${ as text")
    page.keyboard.press("End")
    page.keyboard.press("Control+Space")
    pick(page, "text")
    page.keyboard.type('say "hi"} \\n""')
    page.keyboard.press("Backspace")
    page.keyboard.press("Shift+Enter")
    page.keyboard.insert_text('😀 "שלום" ${x}\\')
    value = compile_value(saved(server, page), Scope(Schema({}, {}, {}), {}), TEXT).evaluate(None)
    assert value == '"a" \\ ${HOME} say "hi"} \\n"\n😀 "שלום" ${x}\\'


def test_an_input_method_keeps_its_keys_and_its_text(server, page, note):
    note.fill("${title} ")
    method = page.context.new_cdp_session(page)
    with page.expect_response("**/editor/assist"):
        method.send("Input.imeSetComposition", {"text": "にほ", "selectionStart": 2, "selectionEnd": 2})
    expect(note).not_to_have_css("color", "rgba(0, 0, 0, 0)")
    method.send("Input.insertText", {"text": "日本"})
    expect(marked(note, "dynamic:not(.sign)")).to_have_text("title")
    assert saved(server, page) == "${title} 日本"


def test_a_late_reply_changes_nothing_and_old_suggestions_go(page, note):
    note.fill("${search for Task(rank > 1)}")
    click_piece(note, "1)")
    held = []
    page.route("**/editor/assist", lambda route: held.append(route))
    with page.expect_request("**/editor/assist"):
        panel(page).get_by_label("Comparison of constraint 1").select_option("<")
    with page.expect_request("**/editor/assist"):
        note.press("0")
    expect(page.locator(".suggestions")).to_have_css("opacity", "0")
    page.get_by_label("Comparison of constraint 1").select_option("<=")  # in a row that still says 1
    for route in reversed(held):
        with page.expect_response("**/editor/assist") as reply:
            route.continue_()
        reply.value.finished()
    expect(panel(page).get_by_label("Value of constraint 1")).to_have_text("10")
    expect(panel(page).get_by_label("Comparison of constraint 1")).to_have_value(">")
    expect(note).to_have_value("${search for Task(rank > 10)}")


def test_an_option_is_listed_once_and_choosing_it_ends_the_choosing(server, page, note):
    page.get_by_role("combobox", name="status", exact=True).click()
    expect(panel(page).get_by_role("option", name="Done")).to_have_count(1)
    pick(page, "Done")
    expect(page.get_by_role("listbox")).to_have_count(0)
    settled(page)
    assert Draft(server.folder).state().files.get(step(0, "set", "status")) == "Done"
