"""schedule, run, follow and work."""

import json
import shlex

import pytest

from treadle.cli import main


def test_the_three_forms_of_an_argument(treadle):
    treadle("run", "add", "text=a=b@c:=d", "n:=2 * 3", "day=2027-07-01 09:00")
    treadle("run", "add_all", "numbers@" + str(treadle.write("7\n8\n", "n.txt")))
    treadle("run", "add_all", "numbers=[9]")
    notes = treadle.json("eval", "search for Note")
    assert [note["n"] for note in notes] == [6, 7, 8, 9]
    assert (notes[0]["text"], notes[0]["day"]) == ("a=b@c:=d", "2027-07-01T07:00:00.000Z")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("ad", "Did you mean `add`?"),
        ("add txt=a", "no parameter `txt`. Did you mean `text`?"),
        ("add text", "Write name=literal"),
        ("add n=1 n:=2", "`n` is given more than once"),
        ("add n=1 --for-each n=[1]", "`n` is given more than once"),
        ("add --for-each n=[1] --for-each text=[1]", "Keep one --for-each"),
        ("add n=many", "Argument `n`: `many` is not a number"),
        ("add n:=1/0", "Argument `n`: "),
        ("add n:=nothing", "Argument `n`: "),
        ("add n@n.txt", "--for-each n@n.txt"),
        ("add_all numbers@missing.txt", "missing.txt: No such file"),
        ("add_all --for-each numbers=[[1]]", "without --for-each"),
        ("add_all", "needs `numbers`"),
        ("add --interval 1s", "Add --for-each"),
        ("add --for-each n=[1] --interval soon", "--interval: `soon` is not a length of time"),
        ("add --for-each n=[1] --key k", "cannot go with --for-each"),
        ("add --at 01/02/2027", "--at: `01/02/2027` is ambiguous"),
        ("add --as-user nobody@example.com", "No user has"),
        ("add --as-user ''", "It is empty"),
        ("add --key \udcff", "is not UTF-8"),
        ("bump note=123", "Argument `note`: No Note has the id `123`"),
        ("bump --for-each note=[123]", "No Note has the id `123`"),
        ("add --soon", "treadle schedule --help"),
    ],
)
def test_a_bad_call_is_refused_and_starts_nothing(treadle, words, said):
    assert said in treadle.refusal("schedule", *shlex.split(words))
    assert treadle.json("jobs") == []


def test_a_thing_is_given_by_its_id(treadle):
    treadle("run", "add")
    treadle("run", "bump", "note=" + treadle.json("eval", "search for Note:first item's unique id"))
    assert treadle.json("eval", "search for Note's n") == [1]


def test_at_is_in_the_apps_zone_and_interval_spaces_the_runs(treadle):
    treadle("schedule", "add", "--for-each", "n=[1, 2]", "--at", "2099-01-01 09:00", "--interval", "1h")
    assert [run["due"] for run in treadle.json("runs")] == ["2099-01-01T08:00:00.000Z", "2099-01-01T09:00:00.000Z"]


def test_a_key_replaces_the_waiting_run(treadle):
    for n in (1, 2):
        treadle("schedule", "add", f"n={n}", "--key", "k")
    log = treadle("work", "--until-idle").err.splitlines()
    assert "Working on" in log[0] and "nothing is due" in log[-1]
    assert treadle.json("eval", "search for Note's n") == [2]


def test_as_user_holds_for_arguments_and_the_job(treadle):
    treadle("run", "sign_up", "address=a@example.com")
    treadle("run", "add", "text:=current user's email", "--as-user", "a@example.com")
    mine = "search for Note(Created By = current user)'s text"
    assert treadle.json("eval", mine, "--as-user", "a@example.com") == ["a@example.com"]


def test_a_repeat_gives_the_earlier_job(treadle):
    first = treadle.json("schedule", "sign_up", "address=a@example.com")
    assert treadle.json("schedule", "sign_up", "address=a@example.com") == first | {"repeat": True}
    assert "Nothing new was started" in treadle("run", "sign_up", "address=a@example.com").err


def test_an_empty_list_is_done_at_once(treadle):
    assert "its list is empty" in treadle("schedule", "add", "--for-each", "n=[]").out
    assert treadle.json("run", "add", "--for-each", "n=[]")["state"] == "done"


def test_only_warnings_within_reach_are_repeated(treadle):
    assert "warning: `forever` schedules itself" in treadle("schedule", "begin").err
    assert treadle("schedule", "add").err == ""


def test_schedule_names_the_app_only_where_it_must(treadle, monkeypatch):
    assert f"treadle follow job-1 --app {treadle.folder}\n" in treadle("schedule", "add").out
    monkeypatch.chdir(treadle.folder)
    assert "treadle follow job-2\n" in treadle("schedule", "add").out


def test_the_summary_has_the_result(treadle):
    said = treadle("run", "add", "n=21")
    assert said.out.startswith("job-1 (add) is done\n") and "{twice: 42}" in said.out


def test_errors_are_grouped_by_cause_and_the_next_command_works(treadle):
    said = treadle("run", "add", "--for-each", "n=[1, -1, 101, 102, 1000.5]", code=1)
    assert "1 done, 4 failed" in said.out
    lines = said.err.splitlines()
    assert lines[:4] == [
        "3 runs of add failed (the first is run-3):",
        *(f"  Step 2 (fail): Note {n} is too big " for n in (101, 102, 1000.5)),
    ]
    assert lines[5:7] == ["1 run of add failed (run-2):", "  Step 3 (fail): Below zero"]
    treadle.edit("n > 100", "n > 10000")
    treadle.edit("n < 0", "n < -5")
    assert "Retried 3 runs." in treadle(*shlex.split(lines[4].removeprefix("  Retry just these: treadle "))[:2]).out
    [advice] = [line.partition(":")[2] for line in said.err.splitlines() if line.startswith("Fix")]
    assert [main(shlex.split(line)[1:]) for line in advice.split("&&")] == [0, 0]


def test_causes_past_the_first_few_are_counted(treadle):
    said = treadle("run", "add", "n=101", "--for-each", f"text={json.dumps([f'code {n}' for n in range(7)])}", code=1)
    assert "And 2 runs with other errors." in said.err


def test_a_held_job_gives_its_reason(treadle):
    treadle.edit("  forever:\n", "  forever:\n    max_loops: none\n    budget: 5\n")
    said = treadle("run", "forever", code=1)
    assert "is held" in said.out and "budget of 5" in said.err and "treadle retry job-1" in said.err


@pytest.mark.parametrize("which", ["job-1", "--all"])
def test_following_a_paused_job_says_how_to_resume(treadle, which):
    treadle("schedule", "add")
    treadle("pause", which)
    assert f"treadle resume {which} " in treadle("follow", "job-1", code=1).err


def test_the_engines_notes_reach_stderr(treadle):
    treadle.edit("day: date}", "day: date, old: {type: text, default: x}}")
    treadle("run", "add")
    treadle.edit(", old: {type: text, default: x}", "")
    assert "WARNING Note's `old` has left the app" in treadle("work", "--until-idle").err
