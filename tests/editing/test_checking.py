"""A draft's check, which must say what `treadle check` would of the same files."""

import random
import re
from contextlib import suppress
from pathlib import Path

import pytest
from support.drafts import TANGLED, edited, files_of

from treadle.definition import InvalidApp, load
from treadle.definition.analysis.hops import circles
from treadle.editing.checking.checker import Checker
from treadle.editing.edits import Edit
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.document import Document
from treadle.editing.text.paths import EditError
from treadle.python.opening import open_engine

EXAMPLES = Path(__file__).parents[2] / "examples"


def paths(data, path=()):
    if path:
        yield path, data
    if not isinstance(data, str):
        for part, inner in data.items() if isinstance(data, dict) else enumerate(data):
            yield from paths(inner, (*path, part))


def random_edit(files, chance):
    every = list(paths(files.data))
    path, _ = chance.choice(every)
    keyed = chance.choice([place for place, _ in every if isinstance(place[-1], str)])
    alike = [other for place, other in every if place[-1] == path[-1]]
    names = [place[-1] for place, _ in every if isinstance(place[-1], str)]
    workflows, edit = list(files.get(("workflows",)) or ["none"]), Edit(files)
    step = {chance.choice(["schedule", "use"]): chance.choice(workflows)}
    key, setting = chance.choice([("cron", "@daily"), ("max_loops", "5"), ("rate", "1/s"), ("only_when", "no")])
    with suppress(EditError):
        chance.choice(
            [
                lambda: edit.set(path, chance.choice(alike)),
                lambda: edit.set(path, chance.choice(["", "number", "text", "1", *workflows[:3]])),
                lambda: edit.delete(path),
                lambda: edit.copy(path),
                lambda: edit.move(path, 0),
                lambda: edit.rename_key(keyed, chance.choice([f"{keyed[-1]} 2", chance.choice(names)])),
                lambda: edit.insert(("workflows", chance.choice(workflows), "steps", 0), step),
                lambda: edit.set(("workflows", chance.choice(workflows), key), setting),
            ]
        )()
    return edit.files


def without_lines(message):
    return re.sub(r"(\.yaml):\d+", r"\1", message)


def check_agrees(checked, folder):
    for name, text in checked.files.texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())
    try:
        warnings = load(folder, {}).warnings
    except InvalidApp as invalid:
        expected = {(each.place.partition(":")[0], without_lines(each.message)) for each in invalid.problems}
        assert {(each.file, without_lines(each.message)) for each in checked.problems} == expected
    else:
        assert checked.problems == ()
        assert [each.message for each in checked.warnings] == [each.message for each in warnings]


YAML_ONLY = sorted(each.parent.name for each in EXAMPLES.glob("*/app.yaml") if not (each.parent / "app.py").exists())


@pytest.mark.parametrize(("name", "seed"), [*((name, 0) for name in YAML_ONLY), *(("", seed) for seed in range(4))])
def test_after_random_edits_it_says_what_check_does(name, seed, tmp_path):
    chance, checker = random.Random(seed), Checker()
    files = sound = AppFiles.read(EXAMPLES / name) if name else files_of(TANGLED)
    for _ in range(4 if name else 25):
        checked = checker.check(files)
        check_agrees(checked, tmp_path)
        assert checked.warnings == Checker().check(files).warnings
        sound = files if checked.is_sound else sound
        files = random_edit(files if chance.random() < 0.4 else sound, chance)


def test_a_file_reads_the_same_after_a_change_as_by_itself():
    chance, before = random.Random(1), Document("app.yaml", TANGLED)
    edges = [found.start() + more for found in re.finditer(r"\n  \w", TANGLED) for more in range(-1, 5)]
    for _ in range(40):
        start = chance.choice(edges)
        start, end = sorted((start, chance.choice([start, start + 1, start + 2, chance.choice(edges)])))
        text = TANGLED[:start] + chance.choice(["", " ", "\n", "#", "x", "  z: 1\n", "\n  z: 1"]) + TANGLED[end:]
        after, alone = Document("app.yaml", text, before), Document("app.yaml", text)
        assert (after.root, after.data, after.shifts) == (alone.root, alone.data, alone.shifts)


def test_problems_and_warnings_have_the_paths_of_their_fields():
    files = edited(files_of(TANGLED), ("workflows", "report", "steps", 1, "set", "name"), "${reply's nmes}")
    checked = Checker().check(edited(files, ("types", "Task", "due"), "dat"))
    assert [each.path for each in checked.problems] == [
        ("types", "Task", "due"),
        ("workflows", "report", "steps", 1, "set", "name"),
    ]
    assert [each.path for each in checked.warnings] == [
        ("workflows", "remind", "steps", 0),
        ("workflows", "count", "steps", 0, "return", "same"),
    ]
    assert checked.problems[1].place(checked.files) == "app.yaml:46"
    with pytest.raises(InvalidApp, match=r"app\.yaml:46: `nmes` is not a field"):
        checked.definition()


def test_an_edit_compiles_only_what_it_can_have_changed():
    checker, files = Checker(), files_of(TANGLED)

    def compiled_again(path, value):
        before, after = checker.check(files).compiled, checker.check(edited(files, path, value)).compiled
        return {name for name in after if after[name] is not before.get(name)}

    assert compiled_again(("workflows", "report", "steps", 2, "only_when"), "page > 1") == {"report"}
    assert compiled_again(("workflows", "count", "only_when"), "yes") == {"count", "score", "nightly"}
    assert compiled_again(("workflows", "remind", "parameters", "n"), "number") == {"remind", "nightly"}
    assert compiled_again(("workflows", "new"), {"steps": [{"stop": "yes"}]}) == {"new"}
    assert compiled_again(("types", "Task", "due"), "date") == set()
    assert compiled_again(("types", "Task", "rank"), {"type": "number", "index": "yes"}) == {"audit"}


def test_a_file_that_is_not_yaml_is_the_only_problem():
    checked = Checker().check(files_of("workflows:\n  a:\n    steps: [{schedule: b}]\n", b="workflows:\n  b: [\n"))
    assert [(each.path, each.file) for each in checked.problems] == [((), "workflows/b.yaml")]
    assert "a" in checked.workflows


@pytest.mark.parametrize("texts", [{}, {"app.yaml": "# soon\n"}, {"workflows/a.yaml": "types: {A: {}}\n"}])
def test_an_app_needs_its_file(texts):
    assert [each.file for each in Checker().check(AppFiles().with_texts(texts)).problems] == ["app.yaml"]


def test_a_file_that_ends_in_yml_is_refused_as_check_does(tmp_path):
    checked = Checker().check(AppFiles().with_texts({"app.yaml": "types: {A: {}}\n", "workflows/b.yml": "types: {}\n"}))
    assert not checked.is_sound
    check_agrees(checked, tmp_path)


def test_python_workflows_are_part_of_the_draft(tmp_path):
    (tmp_path / "app.yaml").write_text("options: {Size: [S, L]}\nworkflows:\n  go:\n    steps: [{stop: yes}]\n")
    (tmp_path / "app.py").write_text(
        "import enum, treadle\napp = treadle.App()\nSize = enum.Enum('Size', {'S': 'S', 'L': 'L'})\n"
        "@app.call\ndef ship(size: Size) -> int:\n    return 1\n"
    )
    with open_engine(tmp_path) as engine:
        checker, files = Checker(engine), AppFiles.read(tmp_path)
        checked = checker.check(files)
        assert checked.definition().digest == engine.definition.digest
        assert checked.workflows["ship"].function

        checked = checker.check(edited(files, step := ("workflows", "go", "steps", 0), {"python": "ship"}))
        assert [each.path for each in checked.problems] == [(*step, "with", "size")]
        assert str(checked.keys_at((*step, "with"))["size"].type) == "Size"

        [problem] = checker.check(edited(files, ("options", "Size"), ["S", "M"])).problems
        assert (problem.in_python, problem.place(files)) == (True, "app.py:4")


def test_circles_are_the_workflows_that_lead_to_one_another():
    chance = random.Random(1)
    for _ in range(300):
        targets = {name: chance.sample("abcdefgz", chance.randrange(3)) for name in "abcdefg"}
        reach = {name: set(onward) for name, onward in targets.items()}
        for middle in targets:
            for onward in reach.values():
                onward |= reach[middle] if middle in onward else set()
        expected = {frozenset(b for b in reach[a] if a in reach.get(b, ())) for a in targets if a in reach[a]}
        assert set(map(frozenset, circles(targets))) == expected
