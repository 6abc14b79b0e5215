"""A folder of files, each of one type, imported as one."""

import re
from pathlib import Path

from treadle.errors import TreadleError
from treadle.transfer.files import open_table
from treadle.transfer.model import FORMATS, ImportOptions
from treadle.transfer.names import ColumnNames, field_name, fold
from treadle.values.types import USER, Schema, ThingType

# Bubble names an export after its view, as in export_All-Tasks-modified--_2025-08-07_15-22-01.csv.
_BUBBLE_NAME = re.compile(r"export_(?:all[- ])?(.+?)(?:[- ]+modified[- ]*)?_\d{4}-\d\d-\d\d.*", re.IGNORECASE)


def types_in(folder: Path, schema: Schema, options: ImportOptions) -> dict[Path, str]:
    """Returns a folder's files, less hidden files and lock files, each with its type, which the app may lack."""
    paths = [path for path in sorted(folder.iterdir()) if path.is_file() and not path.name.startswith((".", "~$"))]
    if not (paths := [path for path in paths if path.suffix.lower() in FORMATS]):
        raise TreadleError(f"{folder}: This folder has no CSV, xlsx or JSON file. Check the path.")
    return {path: _type_of(path, schema, options) for path in paths}


def is_named_after(text: str, type_name: str) -> bool:
    return _letters(text) in _forms(_letters(type_name))


def _type_of(path: Path, schema: Schema, options: ImportOptions) -> str:
    stem = view[1] if (view := _BUBBLE_NAME.fullmatch(path.stem)) else path.stem
    named = [name for name in schema.types if is_named_after(stem, name)]
    if len(named) == 1:
        return named[0]
    # Every app has a User, which a Bubble type with only an email would fit.
    others = [name for name in schema.types if not (view and name == USER)]
    fitting = [name for name in named or others if _fits(path, schema.types[name], options)]
    if len(fitting) == 1:
        return fitting[0]
    if not (fitting or named):
        return _singular(field_name(re.sub("[-_]", " ", stem)))
    cause = f"its columns fit both {fitting[0]} and {fitting[1]}" if fitting else "no type has all its columns"
    raise TreadleError(
        f"{path}: Its name does not say which type it holds, and {cause}. Nothing was imported. "
        f"Name it after its type, as in {(fitting or named)[-1]}{path.suffix}, or move it out of the folder."
    )


def _singular(plural: str) -> str:
    name = re.sub("(?<=..)ies$", "y", plural)
    name = re.sub("(?:(?<=ss|sh|ch)|(?<=x)|(?<=tus))es$|(?<=.[^isu])s$", "", name, count=1) if name == plural else name
    return name[0].upper() + name[1:]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name))


def _forms(name: str) -> tuple[str, ...]:
    return name, f"{name}s", f"{name}es", f"{name.removesuffix('y')}ies"


def _fits(path: Path, type: ThingType, options: ImportOptions) -> bool:
    names = ColumnNames(type, options.ignore_columns)
    try:
        fields = [names.field(column) for column in open_table(path, names, options).header]
    except TreadleError:
        return False
    return any(field and field.name in type.declared for field in fields)  # every type has the built-in ones
