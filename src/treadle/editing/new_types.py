"""Adds the types that an import has proposed: to a draft or, as `import --add-type` does, straight to the files."""

from collections.abc import Mapping

from treadle.app import Engine
from treadle.definition import InvalidApp
from treadle.editing.edits import Edit
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.disk import Disk
from treadle.editing.text.paths import EditError
from treadle.values.types import USER


def add_type(edit: Edit, name: str, fields: Mapping[str, str]) -> bool:
    """Declares a type, or gives User new fields. Returns False if the files already have that."""
    path = ("types", name)
    if (declared := edit.files.get(path)) is None:
        edit.set(path, dict(fields))
    elif name == USER and not any(field in declared for field in fields):
        for field, type_ in fields.items():
            edit.set((*path, field), type_)
    else:
        return False
    return True


def add_types(engine: Engine, types: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Writes types with their fields, and has the engine read its app again. Returns the files that it changed."""
    disk = Disk(engine.folder)
    old = disk.read()
    edit = Edit(AppFiles().with_texts(old))
    for name, fields in types.items():
        if not add_type(edit, name, fields):
            raise EditError(
                f"{edit.files.place(('types', name))} has `{name}`, but the current app does not. Run `treadle deploy`."
            )
    new = edit.files.texts
    disk.write(old, new)
    try:
        engine.read_again()
    except InvalidApp as invalid:
        disk.write(new, old)
        raise EditError(f"Nothing was added or imported, since the app would then have a problem:\n{invalid}") from None
    return [name for name, text in new.items() if text != old.get(name)]
