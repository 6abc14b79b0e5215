"""In Chromium: the ten things that users of other visual editors complain of most, and a slow or absent server."""

import pytest
from playwright.sync_api import expect
from support.editor import APP, add, add_step, click, field, make_live, pick, settled, step
from support.processes import wait_until

from treadle.editing.drafts.draft import Draft


@pytest.fixture
def draft(server):
    return lambda: Draft(server.folder).state().files


@pytest.fixture
def plan(page):
    """The workflow `plan`, with its first step open."""
    page.goto("/editor/workflows/plan")
    open_step(page, 1)
    return page


def open_step(page, number):
    page.locator(f"#step-{number - 1}").click()
    settled(page)


def enter(page, label, text):
    field(page, label).fill(text)
    page.keyboard.press("Enter")
    settled(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settled(page)


def test_comments_and_layout_stay_and_go_with_a_step_that_is_dragged(server, plan):
    plan.set_viewport_size({"width": 1280, "height": 1100})
    enter(plan, "name", "${title}!")
    plan.locator("#step-0").drag_to(plan.locator("#gap-2"))
    expect(plan.locator("#step-1")).to_contain_text("Create a new Task")
    open_step(plan, 1)
    enter(plan, "Subject", "Made")
    make_live(plan)
    first, second = APP[APP.index("      # First") : APP.index("\n  finish:")].split("      # Then")
    moved = "      # Then" + second.replace(" ${result of step 1's name}", "") + first.replace("}'", "}!'")
    assert server.file.read_text() == APP.replace(f"{first}      # Then{second}", moved)


def test_the_form_follows_the_text(server, plan):
    server.file.write_text(APP.replace("'${title}'", "From a text editor"))
    plan.evaluate("dispatchEvent(new Event('focus'))")  # as on coming back to the browser
    expect(field(plan, "name")).to_have_value("From a text editor")
    expect(plan.locator("#standing")).to_contain_text("No changes")


def test_the_last_save_does_not_win(server, plan, draft):
    other = plan.context.new_page()
    other.goto(plan.url)
    plan.evaluate("addEventListener('focus', (event) => event.stopImmediatePropagation(), true)")
    enter(other, "note", "from the other tab")
    enter(plan, "note", "from this tab")
    expect(plan.locator("#refused")).to_contain_text("has changed since")
    expect(field(plan, "Not saved")).to_have_value("from this tab")
    expect(field(plan, "note")).to_have_value("from the other tab")

    server.file.write_text(on_disk := APP.replace("# The shop.", "# Our shop."))
    click(plan, "Make live…", "link")
    expect(plan.get_by_role("button", name="Make live", exact=True)).to_have_count(0)
    click(plan, "Combine them")
    assert server.file.read_text() == on_disk
    click(plan, "Make live")
    assert "# Our shop." in server.file.read_text() and "from the other tab" in server.file.read_text()


def test_work_survives_a_reload_even_if_broken_or_half_typed(server, plan):
    enter(plan, "Only when", "rank >")
    plan.route("**/editor/edit", lambda route: route.abort())  # so that only the page itself can keep it
    field(plan, "note").press_sequentially("half typ")
    plan.goto("about:blank")
    plan.unroute("**/editor/edit")
    plan.go_back()
    expect(field(plan, "note")).to_have_value("half typ")
    expect(field(plan, "Only when")).to_have_value("rank >")
    plan.get_by_text("1 problem").click()
    plan.locator("#issues").get_by_role("link", name="plan, step 1, Only when").click()
    expect(field(plan, "Only when")).to_be_focused()
    assert server.file.read_text() == APP


def test_not_set_empty_and_the_default_are_three_states(plan, draft):
    status, seen = field(plan, "status"), []

    def look():
        border = status.evaluate("field => getComputedStyle(field).borderStyle")
        seen.append(
            (draft().get(step(0, "set", "status")), border, status.input_value() or status.get_attribute("placeholder"))
        )

    look()
    status.click()
    pick(plan, "Open")
    press(plan, "Enter")
    look()
    enter(plan, "status", "")
    look()
    click(plan, "Unset status")
    look()
    unset = None, "dashed", "Open, by default"
    assert seen == [unset, ("Open", "solid", "Open"), ("", "solid", "empty"), unset]

    plan.locator("#start").click()
    title = plan.locator(".row.named", has=field(plan, "Name of title"))
    title.get_by_role("link", name="+ Optional").click()
    for label, written in ("no", {"type": "text", "optional": "no"}), ("no, by default", "text"):
        title.get_by_label("Optional", exact=True).select_option(label=label)
        settled(plan)
        assert draft().get(("workflows", "plan", "parameters", "title")) == written


def test_undo_covers_everything(plan, draft):
    enter(plan, "note", "typed")
    click(plan, "Move step 1 down")
    click(plan, "Duplicate step 2")
    click(plan, "Delete step 3")
    open_step(plan, 1)
    plan.locator("#start").click()
    enter(plan, "Name of rank", "level")
    edited = draft().texts
    click(plan, "Discard")
    press(plan, "Control+z")
    assert draft().texts == edited
    press(plan, *["Control+z"] * 5)
    assert draft().texts == {"app.yaml": APP}
    expect(plan.get_by_role("button", name="Undo")).to_be_disabled()
    press(plan, *["Control+Shift+z"] * 5)
    assert draft().texts == edited
    expect(field(plan, "Name of level")).to_have_value("level")


def test_a_value_says_where_it_came_from_and_goes_with_an_edit(server, plan):
    server.ended(server.app.schedule("plan", {"title": "Paint", "rank": 1.0}).job)
    field(plan, "note").fill("${title:uppercase}")
    plan.keyboard.press("ArrowLeft")
    expect(plan.locator(".preview")).to_contain_text("PAINT")
    expect(plan.locator(".preview")).to_contain_text("run-1")
    plan.route("**/editor/preview", lambda route: None)
    plan.keyboard.type(":lowercase")
    expect(plan.locator(".verdict")).not_to_contain_text("PAINT")


def test_a_rename_reaches_every_use_and_a_copy_gets_a_name_of_its_own(plan, draft):
    click(plan, "+ Name the result", "link")
    enter(plan, "Name the result", "task")
    click(plan, "Duplicate step 1")
    assert draft().get(step(1, "as")) not in ("task", None)
    plan.locator("#start").click()
    field(plan, "Name of rank").fill("level")
    field(plan, "Name of title").fill("heading")  # with no wait for the first rename
    field(plan, "Type of level").focus()
    settled(plan)
    assert draft().get(step(0, "set")) == {"name": "${heading}", "rank": "${level}"}
    assert draft().get(step(2, "only_when")) == "level > 1"
    expect(plan.locator("#issues")).to_contain_text("No problems")


def test_every_action_on_steps_works_by_keyboard(page, draft):
    def kinds():
        return [next(iter(each)) for each in draft().get(step(0)[:-1])]

    page.goto("/editor/workflows/plan")
    page.locator("#start").focus()
    press(page, "ArrowDown", "+")
    page.keyboard.type("fail")
    press(page, "Enter")
    expect(field(page, "Message")).to_be_focused()
    page.keyboard.type("No ${ti")
    expect(page.get_by_role("option", name="title", selected=True)).to_be_visible()
    press(page, "Enter")
    page.keyboard.type("}")
    press(page, "Enter", "Escape", "Escape")
    expect(page.locator("#step-1")).to_have_text("2 Fail with No title")
    assert draft().get(step(1)) == {"fail": "No ${title}"}
    press(page, "Alt+ArrowDown")
    assert kinds() == ["create", "email", "fail"]
    for key in "Control+d", "Alt+ArrowUp", "Alt+ArrowUp", "Alt+ArrowUp":  # faster than the redraws
        page.keyboard.press(key)
    expect(page.locator("#step-0")).to_contain_text("Fail")
    expect(page.locator("#step-0")).to_be_focused()
    press(page, "ArrowDown", "ArrowDown", "Delete")
    assert kinds() == ["fail", "create", "fail"]
    expect(page.locator("#step-1")).to_be_focused()


def test_one_field_holds_a_literal_and_an_expression(plan, draft):
    field(plan, "note").fill("Für 😀 , thanks")
    press(plan, *["ArrowLeft"] * 8)
    click(plan, "Insert dynamic data")
    pick(plan, "title", "uppercase", "trimmed")
    plan.locator(".assist[aria-busy=false]").get_by_role("button", name="Remove last").click()
    plan.locator(".assist[aria-busy=false]").get_by_role("button", name="Done").click()
    plan.keyboard.type("!")
    press(plan, "Tab")
    assert draft().get(step(0, "set", "note")) == "Für 😀 ${title:uppercase}!, thanks"


def test_enter_leaves_an_expression_before_it_starts_a_new_line(plan, draft):
    open_step(plan, 2)
    field(plan, "Body").fill("Dear ")
    plan.keyboard.press("Control+Space")
    pick(plan, "title")
    plan.keyboard.type("\n,\nThanks")
    press(plan, "Tab")
    assert draft().get(step(1, "email", "body")) == "Dear ${title},\nThanks"


def test_nothing_typed_is_lost_to_a_slow_reply_or_a_server_that_is_away(plan, draft):
    held = []
    plan.route("**/editor/edit", lambda route: held.append(route))
    with plan.expect_request("**/editor/edit"):
        field(plan, "name").fill("first")
        plan.keyboard.press("Enter")
    plan.keyboard.type(" and more")
    field(plan, "note").press_sequentially("sec")
    with plan.expect_request("**/editor/edit"):
        held[0].continue_()
    plan.keyboard.type("ond")
    expect(field(plan, "note")).to_be_focused()
    expect(field(plan, "name")).to_have_value("first and more")
    held[1].abort()
    expect(plan.get_by_text("The server does not answer")).to_be_visible()
    plan.unroute("**/editor/edit")
    press(plan, "Enter")
    expect(plan.get_by_text("The server does not answer")).to_be_hidden()
    assert draft().get(step(0, "set")) == {"name": "first and more", "rank": "${rank}", "note": "second"}


def test_every_refused_text_stays_in_sight_until_it_is_closed(server, plan, draft):
    held = []
    plan.route("**/editor/edit", lambda route: held.append(route), times=1)
    with plan.expect_request("**/editor/edit"):
        field(plan, "name").fill("first")
        field(plan, "note").fill("second")
    with Draft(server.folder).edit("Elsewhere") as edit:
        edit.set(step(1, "only_when"), "rank > 7")
    plan.get_by_role("link", name="Overview").click()
    held[0].continue_()
    settled(plan)
    expect(field(plan, "Not saved")).to_have_value("first\nsecond")
    click(plan, "Duplicate step 1")
    plan.reload()
    expect(field(plan, "Not saved")).to_have_value("first\nsecond")
    click(plan, "Close")
    plan.reload()
    expect(plan.locator("#refused")).to_be_hidden()


def test_what_was_unsaved_at_a_reload_never_lands_on_another_step(server, plan, draft):
    plan.route("**/editor/edit", lambda route: route.abort())
    field(plan, "name").fill("first")
    field(plan, "note").fill("second")
    plan.reload()  # and they outlast a second one
    expect(plan.get_by_text("The server does not answer")).to_be_visible()
    plan.goto("about:blank")
    with Draft(server.folder).edit("Elsewhere") as edit:
        edit.set(step(0), {"create": "Task", "set": {"name": "another"}})
    plan.unroute("**/editor/edit")
    plan.go_back()
    expect(field(plan, "Not saved")).to_have_value("first\nsecond")
    assert draft().get(step(0, "set")) == {"name": "another"}


@pytest.mark.parametrize("is_typed_first", [True, False])
def test_an_edit_is_saved_after_signing_in_again(server, plan, draft, is_typed_first):
    def type_():
        field(plan, "note").fill("kept")
        plan.keyboard.press("Enter")

    plan.context.clear_cookies()
    if is_typed_first:
        type_()
        expect(plan.get_by_text("Your session has ended")).to_be_visible()
    plan.context.request.get(server.site + server.app.auth.sign_in_path())
    if not is_typed_first:
        type_()
    settled(plan)
    assert draft().get(step(0, "set", "note")) == "kept"


def test_a_step_that_is_added_during_a_rename_goes_to_the_renamed_workflow(plan, draft):
    field(plan, "Name of the workflow").fill("prepare")
    add_step(plan, "End this workflow")
    assert list(draft().get(("workflows",))) == ["prepare", "finish"]
    assert draft().get(step(2, workflow="prepare")) == {"stop": "yes"}


def test_a_click_before_a_redraw_never_lands_on_another_step(plan, draft):
    held = []
    plan.route("**/editor/edit", lambda route: held.append(route), times=1)
    with plan.expect_request("**/editor/edit"):
        plan.get_by_role("button", name="Duplicate step 1").click()
    plan.get_by_role("button", name="Delete step 2").click()  # the email, which is about to become step 3
    held[0].continue_()
    expect(plan.locator("#refused")).to_contain_text("has changed since")
    assert [next(iter(each)) for each in draft().get(step(0)[:-1])] == ["create", "create", "email"]


@pytest.mark.parametrize("loss", ["none comes", "it breaks off"])
def test_an_edit_whose_reply_is_lost_is_made_once(plan, draft, loss):
    plan.evaluate(
        """(loss) => {
          const real = fetch;
          window.fetch = async (...given) => {
            window.fetch = real;
            await real(...given);
            if (loss === "none comes") throw new TypeError("Failed to fetch");
            return new Response(new ReadableStream({ start: (body) => body.error(new TypeError("network error")) }));
          };
        }""",
        loss,
    )
    click(plan, "Duplicate step 1")
    expect(plan.locator("#step-2")).to_be_visible()
    expect(plan.locator("#refused")).to_be_hidden()
    assert [next(iter(each)) for each in draft().get(step(0)[:-1])] == ["create", "create", "email"]


def test_back_draws_the_page_before(page):
    page.goto("/editor/workflows")
    add(page, "workflow", "third")
    page.evaluate("dispatchEvent(new Event('load'))")  # as on a slow line, where typing comes first
    page.go_back()
    expect(field(page, "Name of a new workflow")).to_be_visible()
    assert page.url.endswith("/editor/workflows")


def test_what_is_being_typed_is_saved_when_its_tab_closes(plan, draft):
    field(plan, "note").fill("last words")
    # On loopback any request gets out in time, but over a network only one with `keepalive` is sure to.
    plan.evaluate("""() => {
      const real = fetch;
      window.fetch = (to, how) => how?.keepalive ? real(to, how) : new Promise(() => {});
    }""")
    plan.close(run_before_unload=True)
    wait_until(lambda: draft().get(step(0, "set", "note")) == "last words")
