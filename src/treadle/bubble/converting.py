"""Translates a whole export, and does so again until the real loader takes the result."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from treadle.bubble.events import Catalog
from treadle.bubble.export import Table, dig, read_export
from treadle.bubble.report import INFERRED, Report
from treadle.bubble.secrets import Secrets
from treadle.bubble.workflows import Refusals, Translator, Workflow, find_shared_key
from treadle.bubble.writing import Document, on_one_line, plain
from treadle.definition import InvalidApp, load
from treadle.definition.model import Definition
from treadle.definition.read.files import APP_FILE
from treadle.errors import TreadleError
from treadle.values.types import USER

REPORT_FILE = "from-bubble.md"
MOST_LOOPS = 1000  # for a loop without a delay or a provable end, where the export states no limit

_ENDLESS = "schedules itself with no provable end"  # in the loader's warning
_DELAYED = re.compile(r"\(*current date/time \+ \w+\([1-9]")
_SLOW = (
    "It comes round again after an hour or more, and has no provable end. No depth limit stops such a loop here, "
    "so it goes on until its conditions end it or it is cancelled."
)


def convert(export_path: Path, folder: Path) -> Report:
    """Writes the app and its report, or nothing."""
    _require_room(folder)
    files, report = _translate(read_export(export_path), export_path)
    texts = {**{name: str(document) for name, document in files.items()}, REPORT_FILE: report.as_markdown()}
    if report.variables and not (folder / ".gitignore").exists():
        texts[".gitignore"] = ".env\n"
    _write(folder, texts)
    return report


def _require_room(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise TreadleError(f"{folder} is a file. Name a folder for the app.")
    for name in (APP_FILE, "app.yml", "app.py", "workflows", ".treadle", REPORT_FILE):
        if (folder / name).exists():
            raise TreadleError(f"{folder / name} is there already, so nothing was written. Name another folder.")


def _write(folder: Path, texts: Mapping[str, str]) -> None:
    written = []
    try:
        for name, text in texts.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("x", encoding="utf-8", newline="\n") as file:
                written.append(folder / name)
                file.write(text)
    except BaseException:  # half an app could pass `check`, and lack workflows
        for path in written:
            path.unlink()
        raise


def _translate(export: Table, path: Path) -> tuple[dict[str, Document], Report]:
    refusals: defaultdict[Hashable, list[str]] = defaultdict(list)
    stated = dig(export, "settings", "client_safe", "max_recursive_workflow_depth_live")
    depth = stated if stated.__class__ is int and 0 < stated < 10**15 else None
    loops: set[str] = set()
    while True:
        report = Report(Secrets(export))
        files = _documents(Catalog(export, report), refusals, depth, loops)
        try:
            definition = _load(files)
        except InvalidApp as invalid:
            _blame(invalid, files, refusals, path)
            continue
        if endless := {each.workflow or "" for each in definition.warnings if _ENDLESS in each.message} - loops:
            loops |= endless
            continue
        for warning in definition.warnings:
            report.note(warning.workflow or warning.place, warning.message)
        _note_slow_loops(definition, report)
        for name in sorted(definition.env_names):
            report.need(name)
        return files, report


def _note_slow_loops(definition: Definition, report: Report) -> None:
    """Notes the slow, endless loops. The loader does not warn of them, but Bubble's limit counts every hop."""
    warned = {warning.workflow for warning in definition.warnings if "no provable end" in warning.message}
    for name, workflow in definition.workflows.items():
        if workflow.count_runs or workflow.max_loops or name in warned:
            continue
        reached = [name]
        for each in reached:
            reached += definition.workflows[each].schedules.difference(reached)
        if any(name in definition.workflows[each].schedules for each in reached):
            report.note(name, _SLOW)


def _load(files: Mapping[str, Document]) -> Definition:
    with TemporaryDirectory() as scratch:
        _write(Path(scratch), {name: str(document) for name, document in files.items()})
        return load(Path(scratch), {})


def _blame(
    invalid: InvalidApp, files: Mapping[str, Document], refusals: defaultdict[Hashable, list[str]], path: Path
) -> None:
    """Records which parts the loader refused. Each round takes more away from those, so the rounds end."""
    found = {}
    for problem in reversed(invalid.problems):
        name, _, line = problem.place.partition(":")
        owners = files[name].owners
        found[owners[min(int(line or 0), len(owners) - 1)]] = problem
    for owner, problem in found.items():
        if owner is None or len(refusals[owner]) >= 2:
            raise TreadleError(f"{path}: This cannot become an app, so nothing was written. {problem.message}")
        refusals[owner].append(problem.message)


def _documents(catalog: Catalog, refusals: Refusals, depth: int | None, loops: set[str]) -> dict[str, Document]:
    files: dict[str, Document] = {}
    for event in catalog.events:
        find_shared_key(catalog, event)
    for event in catalog.events:
        workflow = Translator(catalog, event, refusals).translate()
        if workflow.name in loops:
            _limit_loop(workflow, depth, catalog.report)
        stem = re.sub("[^a-z0-9]+", "_", workflow.name.lower()).strip("_")[:60] or "workflow"
        name, number = f"workflows/{stem}.yaml", 1
        while name in files:
            name = f"workflows/{stem}_{(number := number + 1)}.yaml"
        files[name] = _workflow_file(workflow)
    return {**files, APP_FILE: _app_file(catalog, depth)}


def _limit_loop(workflow: Workflow, depth: int | None, report: Report) -> None:
    """Gives `max_loops` to a workflow that schedules itself with no provable end."""
    steps = (step for _, step in workflow.steps if isinstance(step, dict) and step.get("schedule") == workflow.name)
    held = "Its loop has no provable end, so it is held after {:,} runs. Raise `max_loops` if it needs more."
    unlimited = f"{INFERRED}The export states no depth limit, which is taken to mean that the app had none."
    limit: int | str
    if depth:
        limit, note = depth, f"{held.format(depth)} That is the app's limit in Bubble."
    elif all(_DELAYED.match(step.get("at", "")) and "for_each" not in step for step in steps):
        limit, note = "none", f"{unlimited} Its loop waits between runs, and has `max_loops: none`."
    else:
        limit, note = MOST_LOOPS, f"{unlimited} {held.format(MOST_LOOPS)}"
    workflow.keys["max_loops"] = limit
    report.note(workflow.name, note)


def _workflow_file(workflow: Workflow) -> Document:
    file = Document((workflow.name, None))
    file.line("workflows:")
    file.heading(workflow.name, 2)
    if workflow.keys:
        file.add(workflow.keys, 4)
    if workflow.only_when:
        file.add({"only_when": plain(workflow.only_when)}, 4, (workflow.name, "only_when"))
    file.line("steps:" if workflow.steps else "steps: []", 4)
    own, last = 1, None
    for number, step in workflow.steps:
        if isinstance(step, str):
            file.comment(step, 6)
        else:
            if number not in (own, last, None):
                file.comment(f"Bubble's step {number}", 6)
            file.add([step], 6, (workflow.name, number))
            own += 1
        last = number
    return file


def _app_file(catalog: Catalog, depth: int | None) -> Document:
    file, schema = Document(None), catalog.schema
    options = {
        name: {option: on_one_line(values) for option, values in each.values.items()}
        if any(each.values.values())
        else plain(list(each.values))
        for name, each in schema.option_sets.items()
    }
    types = {name: {field.name: field.declaration() for field in fields} for name, fields in schema.fields.items()}
    shapes = {name: {key: str(type) for key, type in each.fields.items()} for name, each in catalog.shapes.all.items()}
    sections = {
        # As for a call to Bubble's API. It also decides how the dates of a file to import are read.
        "settings": {"timezone": "UTC", **({"max_depth": depth} if depth else {})},
        "constants": catalog.constants,
        "types": {name: fields for name, fields in types.items() if fields or name != USER},
        "options": options,
        "services": catalog.services,
        "shapes": shapes,
    }
    file.line(f"# Translated from Bubble. {REPORT_FILE} lists what is left to do.")
    for key, section in sections.items():
        if section:
            file.line()
            file.add({key: section})
    return file
