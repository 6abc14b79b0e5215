"""A folder of files, each of one type, imported as one."""

import re
from pathlib import Path

from treadle.errors import TreadleError
from treadle.transfer.files import open_table
from treadle.transfer.model import FORMATS, ImportOptions
from treadle.transfer.names import ColumnNames, field_name, fold
from treadle.transfer.references import USUAL_NAMES
from treadle.values.types import USER, Schema, ThingType

# Bubble names an export after its view, as in export_All-Tasks-modified--_2025-08-07_15-22-01.csv.
_BUBBLE_NAME = re.compile(r"export_(all[- ])?(.+?)(?:[- ]+modified[- ]*)?_\d{4}-\d\d-\d\d.*", re.IGNORECASE)
_IRREGULAR = {"people": "person", "children": "child", "quizzes": "quiz", "movies": "movie", "analyses": "analysis"}
_COMMON_FIELDS = (*USUAL_NAMES, "description")  # so many types have them that they show none


def types_in(folder: Path, schema: Schema, options: ImportOptions) -> dict[Path, str]:
    """Returns a folder's files, less hidden files and lock files, each with its type, which the app may lack."""
    paths = [path for path in sorted(folder.iterdir()) if path.is_file() and not path.name.startswith((".", "~$"))]
    if not (paths := [path for path in paths if path.suffix.lower() in FORMATS]):
        raise TreadleError(f"{folder}: This folder has no CSV, xlsx or JSON file. Check the path.")
    named = {path: [name for name in schema.types if is_named_after(_subject(path), name)] for path in paths}
    with_file = {names[0] for names in named.values() if len(names) == 1}
    return {path: _type_of(path, names, with_file, schema, options) for path, names in named.items()}


def is_named_after(text: str, type_name: str) -> bool:
    return _letters(text) in _forms(_letters(type_name))


def _subject(path: Path) -> str:
    return view[2] if (view := _BUBBLE_NAME.fullmatch(path.stem)) else path.stem


def _type_of(path: Path, named: list[str], with_file: set[str], schema: Schema, options: ImportOptions) -> str:
    """`named` are the types that the file is named after, and `with_file` those that any file is named after."""
    if len(named) == 1:
        return named[0]
    view, subject = _BUBBLE_NAME.fullmatch(path.stem), _subject(path)
    words = re.findall(r"[^\W\d_]+", subject)

    def fits(name: str) -> bool:
        if name in named or any(is_named_after("".join(words[start:]), name) for start in range(len(words))):
            return bool(_fields_filled(path, schema.types[name], options))  # open-tasks-2.csv
        if name in with_file or (view and name == USER):  # every app has a User
            return False
        return any(fold(it) not in _COMMON_FIELDS for it in _fields_filled(path, schema.types[name], options))

    # Bubble's view "All Tags" holds the type Tag, whatever its columns are.
    fitting = list(filter(fits, named or (() if view and view[1] else schema.types)))
    if len(fitting) == 1:
        return fitting[0]
    if not (fitting or named):
        return _singular(field_name(re.sub("[-_]", " ", subject)))
    cause = f"its columns fit both {fitting[0]} and {fitting[1]}" if fitting else "no type has all its columns"
    raise TreadleError(
        f"{path}: Its name does not say which type it holds, and {cause}. Nothing was imported. "
        f"Name it after its type, as in {(fitting or named)[-1]}{path.suffix}, or move it out of the folder."
    )


def _singular(plural: str) -> str:
    last = plural.rpartition(" ")[2]
    if singular := _IRREGULAR.get(last.lower()):
        name = plural.removesuffix(last) + last[0] + singular[1:]
    else:
        name = re.sub("(?<=..)ies$", "y", plural)
    name = re.sub("(?:(?<=ss|sh|ch)|(?<=x)|(?<=tus))es$|(?<=.[^isu])s$", "", name, count=1) if name == plural else name
    return name[0].upper() + name[1:]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name))


def _forms(name: str) -> tuple[str, ...]:
    irregular = (name.removesuffix(one) + many for many, one in _IRREGULAR.items() if name.endswith(one))
    return name, f"{name}s", f"{name}es", f"{name.removesuffix('y')}ies", *irregular


def _fields_filled(path: Path, type: ThingType, options: ImportOptions) -> list[str]:
    """Returns the declared fields that a file has columns for, or none if one of its columns is no field."""
    names = ColumnNames(type, options.ignore_columns)
    try:
        fields = [names.field(column) for column in open_table(path, names, options).header]
    except TreadleError:
        return []
    return [field.name for field in fields if field and field.name in type.declared]
