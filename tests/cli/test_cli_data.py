"""eval, import, export, simulate, rename, retype and drop."""

import json
import os
import stat
import subprocess
import sys
from dataclasses import fields

import pytest

from treadle.transfer import ImportOptions


@pytest.mark.parametrize(
    ("expression", "shown"),
    [
        ("0.1 + 0.2", "0.3\n"),
        ("1 < 2", "yes\n"),
        ("search for Note:first item", "empty\n"),
        ("search for Note", ""),
        ('["a", "b"]', "a\nb\n"),
        ('date "2027-07-01 09:00"', "2027-07-01 09:00:00 CEST\n"),
        ('date "2027-07-01 10:30" - date "2027-07-01 09:00"', "1h30m\n"),
    ],
)
def test_eval_shows_values_for_people(treadle, expression, shown):
    assert treadle("eval", expression).out == shown


def test_eval_shows_things_as_a_table_or_field_by_field(treadle):
    treadle("import", treadle.write("unique id,text,n\nx1,日本語,1\nx2,a,22\n", "notes.csv"), "--type", "Note")
    assert treadle("eval", "search for Note").out.splitlines() == [
        "unique id  text    n",
        "x1         日本語  1",
        "x2         a       22",
    ]
    assert treadle("eval", "search for Note:last item").out.startswith("text           a\nn              22\n")


def test_import_adds_a_type_and_leaves_the_rest_of_the_file_alone(treadle):
    before, after = "# mine\r\ntypes:\r\n    Old: {a: 'text'}   # kept\r\n", "\r\n# next\r\nconstants: {n: 01}"
    (app := treadle.write("")).write_bytes((before + after).encode())
    file = treadle.write('#,a: b,paid\n007,"$1,200.50",yes\n', "memos.csv")
    refused = treadle("import", file, "--type", "Memo", code=2)
    assert '    "a: b": number' in refused.err and app.read_bytes().decode() == before + after
    done = treadle("import", file, "--type", "Memo", "--add-type", "--json")
    assert json.loads(done.out) == {"created": 1, "changed": 0} and "Added to app.yaml" in done.err
    text = app.read_bytes().decode()
    assert text.startswith(before) and text.endswith(after)
    assert treadle("eval", "search for Memo:first item's number").out == "007\n"
    again = treadle("import", file, "--type", "Memo", "--add-type", "--json")
    assert json.loads(again.out)["duplicates"] == 1 and app.read_bytes().decode() == text


def test_import_has_a_flag_for_each_option(treadle):
    shown = treadle("import", "--help").out
    for option in fields(ImportOptions):
        assert "--" + option.name.replace("_", "-").replace("columns", "column") + " " in shown


def test_import_passes_its_flags_on(treadle):
    file = treadle.folder / "notes.dat"
    file.write_bytes("text;n;day;extra\nCafé;1.234;01/02/2027;x\nbad;many;;x\n".encode("cp1252"))
    flags = "--format csv --encoding cp1252 --decimal-mark , --date-order dmy --ignore-column extra".split()  # noqa: SIM905
    assert "line 3" in treadle.refusal("import", file, "--type", "Note", *flags)
    said = treadle("import", file, "--type", "Note", *flags, "--skip-bad-rows")
    assert said.out == "Note: 1 created, 0 changed, 1 bad row skipped.\n" and "line 3" in said.err
    [note] = treadle.json("eval", "search for Note")
    assert (note["text"], note["n"], note["day"]) == ("Café", 1234, "2027-01-31T23:00:00.000Z")


def test_import_fires_triggers_only_when_asked(treadle):
    treadle.edit("workflows:\n", "workflows:\n  watch: {trigger: Note, steps: [stop: yes]}\n")
    words = ("import", treadle.write("n\n1\n", "notes.csv"), "--type", "Note")
    assert treadle.json(*words) == {"created": 1, "changed": 0}
    assert treadle.json("jobs") == []
    assert treadle.json("follow", treadle.json(*words, "--triggers")["job"])["runs"]["done"] == 1


@pytest.mark.parametrize("name", ["notes.csv", "notes.xlsx", "notes.jsonl"])
def test_export_round_trips_through_a_file(treadle, name):
    treadle("run", "add", "text==1+1", "n=0.1")
    assert treadle.json("export", "Note", treadle.folder / name)["exported"] == 1
    treadle("run", "bump", "note:=search for Note:first item")
    assert treadle.json("import", treadle.folder / name, "--type", "Note") == {"created": 0, "changed": 1}
    assert treadle.json("eval", "search for Note's n") == [0.1]


def test_export_to_stdout(treadle):
    treadle("run", "add", "text=a\x1bb")
    assert treadle("export", "Note").out.splitlines()[1].startswith('"a\x1bb","0"')
    assert json.loads(treadle("export", "Note", "--json").out)["text"] == "a\x1bb"


def test_a_failed_export_leaves_the_old_file_and_nothing_else(treadle):
    treadle("run", "add", "text=" + "x" * 40_000)
    old = treadle.write("old", "notes.xlsx")
    before = set(treadle.folder.iterdir())
    assert "32,767" in treadle.refusal("export", "Note", old)
    assert old.read_text() == "old" and set(treadle.folder.iterdir()) == before


def test_export_keeps_a_files_permissions_and_links(treadle):
    real, link = treadle.write("old", "real.csv"), treadle.folder / "link.csv"
    real.chmod(0o600)
    link.symlink_to(real)
    treadle("export", "Note", link)
    assert link.is_symlink() and real.read_text().startswith('"text"') and stat.S_IMODE(real.stat().st_mode) == 0o600


def test_bad_paths_are_named(treadle):
    nowhere = treadle.folder / "no" / "notes.csv"
    assert f"{nowhere} was not written" in treadle.refusal("export", "Note", nowhere)
    assert "is a folder" in treadle.refusal("export", "Note", treadle.folder, "--format", "csv")
    assert str(nowhere) in treadle.refusal("import", nowhere, "--type", "Note")
    assert str(nowhere) in treadle.refusal("simulate", "--until", "1d", "--replies", nowhere)


def test_simulate_reports_failures_and_changes_nothing(treadle):
    treadle("run", "add", "text=kept")
    treadle("schedule", "bump", "note:=search for Note:first item")
    treadle("schedule", "add", "--at", "2099-01-01")
    shown = " ".join(treadle("simulate", "add", "--for-each", "n=[5, -1]", "--until", "30d").out.split())
    for part in ("Runs: 3, and 1 more due", "add 1 failed", "Below zero", "Note: 1 created, 1 changed", "n: 0 → 1"):
        assert part in shown
    assert treadle.json("eval", "search for Note's n") == [0]


def test_simulated_arguments_are_worked_out_at_the_start(treadle):
    report = treadle.json("simulate", "add", "day:=current date/time", "--start", "2031-01-01", "--until", "1h")
    assert report["things"]["Note"]["examples"][0]["fields"]["day"] == [None, "2030-12-31T23:00:00.000Z"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "--until"),
        ("--until soon", "like 12h, 30d"),
        ("--until 3000000d", "--until"),
        ("--until 2001-01-01", "before --start"),
        ("--until 1d --for-each n=[1]", "Name its workflow"),
        ("forever --until 1d --max-runs 3", "raise --max-runs"),
    ],
)
def test_a_bad_simulation_is_refused(treadle, words, said):
    treadle.edit("  forever:\n", "  forever:\n    max_loops: none\n")
    assert said in treadle.refusal("simulate", *words.split())


def test_a_type_is_renamed_retyped_and_dropped(treadle):
    treadle.write("types: {Item: {size: text}}")
    treadle("import", treadle.write("size\n12\nsmall\n", "items.csv"), "--type", "Item")
    treadle.edit("Item", "Part")
    assert treadle("rename", "Item", "--to", "Part").out == "Renamed the type Item to `Part`.\n"
    treadle.edit("text", "number")
    assert "--clear-bad" in treadle.refusal("retype")
    treadle("retype", "--clear-bad")
    assert treadle.json("eval", "search for Part's size") == [12, None]
    treadle.edit("Part", "Other")
    assert "Did you mean `Part`" in treadle.refusal("drop", "Prat")
    assert "Add --yes" in treadle.refusal("drop", "Part")
    treadle("drop", "Part", "--yes")
    treadle.edit("Other", "Part")
    assert treadle.json("eval", "search for Part:count") == 0


def test_a_dry_run_counts_as_the_import_would_and_imports_nothing(treadle):
    treadle("import", treadle.write("unique id,text\nx1,a\n,b\n", "notes.csv"), "--type", "Note")
    file = treadle.write("unique id,text\nx1,changed\n,b\n,c\n", "notes.csv")
    before = treadle.json("eval", "search for Note")
    said = treadle("import", file, "--type", "Note", "--dry-run")
    assert "Nothing was imported" in said.out and "imported before?" in said.err
    expected = {"created": 2, "changed": 1, "duplicates": 1}
    assert treadle.json("import", treadle.folder, "--dry-run").items() >= expected.items()
    assert "--add-type writes" in treadle.refusal("import", file, "--type", "Memo", "--dry-run", "--add-type")
    assert treadle.json("eval", "search for Note") == before
    assert treadle.json("import", file, "--type", "Note") == expected


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("answer", "code", "count"), [(b"\n", 2, 1), (b"y\n", 0, 2)])
def test_a_person_is_asked_before_rows_are_imported_twice(treadle, answer, code, count):
    file = treadle.write("text\na\n", "notes.csv")
    treadle("import", file, "--type", "Note")
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "r+b", buffering=0) as person, os.fdopen(terminal, "rb"):
        person.write(answer)
        command = [sys.executable, "-m", "treadle", "import", file, "--type", "Note", "--app", treadle.folder]
        done = subprocess.run(command, stdin=terminal, stdout=terminal, stderr=terminal, timeout=60)
        assert b"Import them again?" in person.read(4096) and done.returncode == code
    assert treadle.json("eval", "search for Note:count") == count
