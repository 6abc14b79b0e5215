"""Random edits on every example app, as people save it, against a model that knows nothing of YAML."""

import copy
import random
import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from treadle.definition.read.files import read_yaml
from treadle.definition.read.nodes import Problems
from treadle.editing.drafts.draft import Draft
from treadle.editing.edits import Edit
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.paths import data_at, data_of

ROOT = Path(__file__).parents[2]
APPS = sorted([*ROOT.glob("examples/*/app.yaml"), ROOT / "src/treadle/cli/starter/app.yaml"])
EDITS = 5

BITS = [*"a -?:,[]{}#&*!|>'\"%@`\\\n\t\r=~", " #", ": ", "- ", "no", "01234", "1e3", "${x}", "<<", "---", "word"]
BITS += [*"é日\u00a0\u0085\u2028\ufeff\u200d\x1b\x7f😀", "line\n", "two words"]


def commented(text):
    """Puts a remark above and after the steps and the keys, but not into text after `|` or `>`."""
    lines, inside = [], None
    for number, line in enumerate(text.splitlines()):
        indent = len(line) - len(line.lstrip())
        if inside is not None and (not line or indent > inside):
            lines.append(line)
            continue
        inside = len(re.match(r"[ -]*", line)[0]) if re.search(r": [|>]-?$", line) else None
        is_entry = re.match(r" *(- )?[\w ]+:( |$)", line) and number % 2
        lines += [f"{' ' * indent}# above {number}", f"{line}  # after {number}"] if is_entry else [line]
    return "\n".join(lines) + "\n"


def dumped(flow=False, width=80, **indents):
    def dump(text):
        yaml, out = YAML(typ="safe", pure=True), []
        yaml.default_flow_style, yaml.width, yaml.representer.sort_base_mapping_type_on_output = flow, width, False
        yaml.indent(**indents)
        yaml.dump(YAML(typ="base", pure=True).load(text), type("Out", (), {"write": out.append}))
        return b"".join(out).decode()

    return dump


def aliased(text):
    """Shares all equal lists and maps, which a dump writes as anchors and aliases."""
    seen = {}

    def share(data):
        if isinstance(data, str):
            return data
        data = [*map(share, data)] if isinstance(data, list) else {key: share(each) for key, each in data.items()}
        return seen.setdefault(repr(data), data)

    data = share(YAML(typ="base", pure=True).load(text))
    data["workflows"]["twin"] = next(iter(data["workflows"].values()))
    yaml, out = YAML(), []
    yaml.width = 10**6
    yaml.dump(data, type("Out", (), {"write": out.append}))
    return b"".join(out).decode()


VARIANTS = {
    "as it is": str,
    "commented": commented,
    "from Notepad": lambda text: "\ufeff" + commented(text).rstrip("\n").replace("\n", "\r\n"),
    "dashes not indented": dumped(width=10**6, mapping=2, sequence=2, offset=0),
    "four spaces": dumped(width=10**6, mapping=4, sequence=6, offset=2),
    "flow": dumped(flow=True, width=10**6),
    "aliases": aliased,
}


def whole(raw):
    """Returns the values as the app's reader gives them for the whole file."""
    problems = Problems()
    root = read_yaml("app.yaml", raw.removeprefix("\ufeff").replace("\r\n", "\n"), problems)
    assert problems.found == []
    return data_of(root) or {}


def paths_in(data, path=()):
    for part, inner in data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ():
        yield (*path, part)
        yield from paths_in(inner, (*path, part))


def random_text(rng):
    return "".join(rng.choices(BITS, k=rng.randint(0, 4)))


def random_value(rng, depth=2):
    kind = rng.choice([str, str, list, dict] if depth else [str])
    if kind is str:
        return random_text(rng)
    values = [random_value(rng, depth - 1) for _ in range(rng.randint(0, 2))]
    return values if kind is list else {f"{random_text(rng)}{index}": each for index, each in enumerate(values)}


def random_edit(rng, model):
    """Changes the model, and returns the edit that should do the same."""
    path = rng.choice([path for path in paths_in(model) if len(path) > 1])
    outer, last = path[:-1], path[-1]
    around, new, value = data_at(model, outer), f"{random_text(rng)}{rng.randrange(10**6)}", random_value(rng)
    is_list = isinstance(around, list)
    entries = list(enumerate(around) if is_list else around.items())
    index = [key for key, _ in entries].index(last)
    kind = rng.choice(["set", "set", "add", "delete", "move", "copy", "rename_key"])
    if kind == "add":
        entries.insert(index if is_list else len(entries), (new, value))
        edit = ("insert", path, value) if is_list else ("set", (*outer, new), value)
    elif kind == "delete":
        del entries[index]
        edit = kind, path
    elif kind == "move":
        entries.insert(to := rng.randrange(len(entries)), entries.pop(index))
        edit = kind, path, to
    elif kind == "copy" and not (is_list and "as" in around[last]):
        entries.insert(index + 1, (new, twin := copy.deepcopy(around[last])))
        for inner in paths_in(twin) if outer == ("workflows",) else ():  # a copy of a loop starts itself
            if inner[-1] in ("schedule", "recur") and data_at(twin, inner) == last:
                data_at(twin, inner[:-1])[inner[-1]] = new
        edit = kind, path, new
    elif kind == "rename_key" and not is_list:
        entries[index] = new, around[last]
        edit = kind, path, new
    else:
        entries[index] = last, value
        edit = "set", path, value
    around.clear()
    around.extend(each for _, each in entries) if is_list else around.update(entries)
    return copy.deepcopy(edit)


def own_lines(text, edit):
    """Returns the text before and after the lines that an edit may touch."""
    document = AppFiles().with_texts({"app.yaml": text}).documents["app.yaml"]
    is_own = edit[0] in ("set", "rename_key") and data_at(document.data, edit[1]) is not None
    spot = document.spot(edit[1] if is_own else edit[1][:-1])
    lines = text.splitlines(keepends=True) if "\r" in text else re.findall(r".*\n|.+", text)
    first, last = (document.text.count("\n", 0, offset) for offset in (spot.key_start, spot.end))
    after = lines[last + 1 :]
    while after and after[0].lstrip()[:1] in ("#", "") and not is_own:  # the last entry's comments
        del after[0]
    return "".join(lines[:first]), "".join(after)


def comments(text):
    return set(re.findall(r"# (?:above|after) \d+", text))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("app", APPS, ids=lambda path: path.parent.name)
def test_random_edits_mean_what_was_meant_and_leave_the_rest(app, variant, seed=0):
    rng = random.Random(f"{app.parent.name} {variant} {seed}")
    # Numbers of steps have tests of their own.
    text = VARIANTS[variant](app.read_text().replace("result of step", "result of stop"))
    edit, model = Edit(AppFiles().with_texts({"app.yaml": text})), whole(text)
    assert repr(edit.files.data) == repr(model)
    for _ in range(EDITS):
        made = kind, path, *_ = random_edit(rng, model)
        head, tail = own_lines(text, made)
        getattr(edit, kind)(*made[1:])
        before, text = text, edit.files.texts["app.yaml"]
        outer, found = path[:-1], data_at(edit.files.data, path[:-1])
        if kind == "delete" and isinstance(found, str):  # `[one]` and `{type: one}` become `one`
            expected = data_at(model, outer)
            assert [found] == (expected if isinstance(expected, list) else list(expected.values()))
            data_at(model, outer[:-1])[outer[-1]] = found
        assert edit.files.data == model, made
        if kind == "set" and isinstance(found, dict) and list(found) != list(data_at(model, outer)):
            assert list(found)[-1] in ("steps", "only_when")  # these stay last
            data_at(model, outer)[list(found)[-1]] = data_at(model, outer).pop(list(found)[-1])
        assert repr(edit.files.data) == repr(model), made
        if variant != "aliases":
            assert text.startswith(head), made
            assert text.rstrip("\r\n").endswith(tail.rstrip("\r\n")), made
        if kind not in ("set", "delete"):
            assert comments(before) == comments(text), made
        if variant == "from Notepad":
            assert text.startswith("\ufeff")
            assert text.count("\n") == text.count("\r\n")
    assert repr(whole(text)) == repr(model)


@pytest.mark.parametrize("app", APPS, ids=lambda path: path.parent.name)
def test_undo_and_redo_restore_every_byte(app, tmp_path):
    rng = random.Random(app.parent.name)
    saved = VARIANTS[rng.choice(list(VARIANTS))](app.read_text())
    (tmp_path / "app.yaml").write_bytes(saved.encode())
    draft, versions = Draft(tmp_path), [saved]
    assert not draft.state().is_changed
    for _ in range(4):
        with draft.edit("An edit") as edit:
            kind, *arguments = random_edit(rng, copy.deepcopy(edit.files.data))
            getattr(edit, kind)(*arguments)
        versions += {edit.files.texts["app.yaml"]} - {versions[-1]}
    draft = Draft(tmp_path)
    for step, expected in ((draft.undo, versions[-2::-1]), (draft.redo, versions[1:])):
        for version in expected:
            step()
            assert draft.state().files.texts == {"app.yaml": version}
    assert (tmp_path / "app.yaml").read_bytes() == saved.encode()
