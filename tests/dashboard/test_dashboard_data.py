import pytest
from support.dashboard import SHOP

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


def test_things_are_filtered_sorted_and_counted(shop):
    h = shop()
    h.run("create_tasks", total=60)
    page = h.open("/data/Task", field="rank", test=">", value="5")
    assert "Task 60" in page.rows[0]["text"] and "55 matching" in page.follow("count the matches").text
    page = page.follow("rank")
    assert page.boxes[0] == h.eval("search for Task(rank = 6):first item")["unique id"]
    assert len(page.follow("Next").rows) == 5


def test_an_edit_writes_only_what_was_edited(shop):
    h = shop()
    page = h.open("/thing", type="Task").press("Save", {"value:name": "\r\ntwo\r\nlines", "value:tags": '["a", "b"]'})
    [task] = h.eval("search for Task")
    assert (task["name"], task["tags"], task["done"]) == ("\ntwo\nlines", ["a", "b"], False)
    assert "a, b" in h.open("/data/Task").text
    h.run("finish", task=task["unique id"])
    refused = page.press("Save", {"value:rank": "1,5"})
    assert refused.status == 400 and "not a number" in refused.text
    refused.press("Save", {"value:rank": "1.5"})
    [task] = h.eval("search for Task")
    assert (task["name"], task["rank"], task["done"]) == ("\ntwo\nlines", 1.5, True)


def test_a_bulk_run_covers_the_things_that_were_counted(shop):
    h = shop()
    h.run("create_tasks", total=60)
    page = h.open("/data/Task", field="rank", test=">", value="5")
    question = page.press("On all matches…", {"action": "finish/task"})
    assert "Run finish on 55 things?" in question.text and len(h.app.jobs()) == 1
    h.work("1s")
    h.run("create_tasks", total=10)
    assert "0 of 55" in question.press("Run on 55 things").text
    h.work()
    assert h.eval("search for Task(done = yes)'s rank") == list(range(6, 61))


def test_a_bulk_delete_asks_first_and_leaves_out_what_has_gone_since(shop):
    h = shop()
    h.run("create_tasks", total=5)
    page = h.open("/data/Task")
    everything = page.press("On all…", {"action": "delete"})
    some = page.press("On the selection…", {"action": "delete", "id": page.boxes[:2]})
    assert h.eval("search for Task:count") == 5
    assert "Deleted 2 things." in some.press("Delete 2 things").text
    assert h.eval("search for Task's rank") == [1, 2, 3]
    h.run("create_tasks", total=1)
    assert "Deleted 3 things. Left out: 2 things" in everything.press("Delete 5 things").text
    assert h.eval("search for Task's rank") == [1]


@sqlite_only
def test_a_workflow_that_takes_a_list_gets_them_all_in_one_run(shop):
    h = shop(
        SHOP
        + "  rename:\n    parameters: {tasks: list of Task, name: text}\n"
        + '    steps: [{change: tasks, set: {name: "${name}"}}]'
    )
    h.run("create_tasks", total=3)
    h.open("/data/Task").press("On all…", {"action": "rename/tasks"}).press("Run on 3 things", {"value:name": "New"})
    h.work()
    assert h.eval("search for Task's name") == ["New"] * 3 and h.app.job("job-2").runs["done"] == 1


@sqlite_only
def test_an_export_is_imported_again_and_a_bad_file_is_explained(shop):
    h = shop()
    h.run("create_tasks", total=3)
    exported = h.client.get("/ops/export/Task?format=csv")
    assert "Task.csv" in exported.headers["content-disposition"]
    page = h.open("/import/Task")
    done = page.press("Import", files={"file": ("t.csv", exported.content.replace(b"Task 2", b"Second"))})
    assert "0 created, 1 changed" in done.text and h.eval("search for Task:item# 2")["name"] == "Second"
    bad = {"file": ("mine.csv", b"name,rank\na,1\nb,high\n")}
    refused = page.press("Import", files=bad)
    assert refused.status == 400 and "mine.csv, line 3" in refused.text and h.eval("search for Task:count") == 3
    assert "1 created, 0 changed, 1 bad row skipped" in page.press("Import", {"skip_bad_rows": "on"}, bad).text


@sqlite_only
def test_an_upload_is_told_what_the_command_is_told(shop):
    h = shop()
    upload = {"file": ("t.json", b'[{"name": "a", "rank": "(2)", "Creator": "bob"}]')}
    proposed = h.open("/data/Task").follow("Import a new type").press("Import", {"type": "Memo"}, upload)
    assert proposed.status == 400 and "rank: number" in proposed.text and "--add-type" not in proposed.text
    assert "1 created, 0 changed, 1 creator left out" in proposed.press("Import", {"type": "Task"}).text
    refused = h.open("/import/Task").press("Import", files=upload)
    assert refused.status == 400 and "t.json: 1 row without" in refused.text and h.eval("search for Task:count") == 1
    assert "1 row imported twice" in refused.press("Import", {"duplicates": "on"}).text


@sqlite_only
def test_the_outbox_shows_each_email(shop):
    h = shop()
    h.run("remind", ("note", [f"Grüße {number}" for number in range(52)]))
    first = h.open("/outbox")
    second = first.follow("Older")
    assert len({link["href"] for page in (first, second) for link in page.links if "Grüße" in link["text"]}) == 52
    assert "Remember: Grüße" in first.follow("Grüße").text
