"""Lays out a map of names as a table, where the grammar gives its entries the same parts: a type, a shape, options."""

from dataclasses import dataclass, field

from treadle.definition.read import grammar
from treadle.definition.read.forms import AnyValue, Either, Form, Items, Key, Keys, Names
from treadle.editing.text.paths import AppPath, is_within
from treadle.editing.text.places import form_at, short_key
from treadle.values.types import YES_NO
from treadle.web.editor import words
from treadle.web.editor.context import EditorContext
from treadle.web.editor.fields import Field, Fields


@dataclass(frozen=True, slots=True)
class Column:
    label: str
    help: str = ""
    is_tick: bool = False
    path: AppPath = ()  # of one of its cells, where its label is a name of the user's


@dataclass(slots=True)
class Table:
    """Each of `whole.rows` is a line, whose own rows are its cells."""

    whole: Field
    noun: str
    columns: list[Column] = field(default_factory=list)
    new_column: str = ""  # the noun for one, where columns can be added
    new_types: list[tuple[str, str]] = field(default_factory=list)  # for a new line to choose from


def is_cell(data: object, path: AppPath) -> bool:
    """Returns whether a place is in a table, where a blank is the same as nothing."""
    return len(path) == 4 and _is_table(form_at(data, path[:2]))


def table_at(context: EditorContext, path: AppPath) -> Table | None:
    """Returns None for another kind of form, and for a value of the wrong structure, which is shown as it is."""
    form, value = form_at(context.files.data, path), context.files.get(path)
    if len(path) != 2 or not _is_table(form):
        return None
    if isinstance(form, Names):
        is_sound = isinstance(value, dict) and not any(isinstance(each, list) for each in value.values())
        return _of_keys(context, form, path) if is_sound or not value else None
    assert isinstance(form, Either) and isinstance(form.long, Names)
    if isinstance(value, dict):
        is_sound = all(isinstance(each, dict) or not each for each in value.values())
    else:
        is_sound = not value or (isinstance(value, list) and all(isinstance(each, str) for each in value))
    return _of_names(context, form.long, path) if is_sound else None


def _is_table(form: Form | None) -> bool:
    if isinstance(form, Either):
        return isinstance(form.short, Items) and isinstance(form.long, Names)
    return isinstance(form, Names) and form.declares


def _of_keys(context: EditorContext, form: Names, path: AppPath) -> Table:
    """The columns are Treadle's keys, of which the first is the type."""
    fields, first = Fields(context), short_key(form.value) or "type"
    long = form.value.long if isinstance(form.value, Either) else None
    keys = long.keys if isinstance(long, Keys) else {first: Key(form.value, "")}
    table = Table(Field(path, "f", new_noun=form.noun), form.noun)
    table.columns = [
        Column(words.label(name, key), key.meaning, key.form is grammar.FLAG) for name, key in keys.items()
    ]
    table.new_types = fields.make(keys[first].form, (*path, ""), "").choices
    for index, (name, value) in enumerate(_entries(context, path).items()):
        line = Field((*path, name), f"f-{index}-line", name)
        type_ = fields.make(
            keys[first].form, (*line.path, first) if isinstance(value, dict) else line.path, f"f-{index}"
        )
        type_.label, type_.is_named = name, True
        line.rows.append(type_)
        for key, column in list(zip(keys, table.columns, strict=True))[1:]:
            cell = _cell(fields, keys[key].form, (*line.path, key), f"f-{index}-{key}", f"{column.label} of {name}")
            if isinstance(keys[key].form, AnyValue) and cell.control and (few := _few_values(context, type_.text)):
                cell.control, cell.choices, cell.is_removable = "choice", words.unlabelled(few), True
            cell.example = words.example(type_.text) if cell.control == "text" else ""
            applies, node = keys[key].applies, context.files.node(line.path)
            if applies and node and cell.text is None and not applies(node):
                cell.control = ""
            line.rows.append(cell)
        if isinstance(value, dict):  # a key that the grammar lacks can be mended or removed
            line.rows += fields.of_keys({}, line.path, f"f-{index}", keys).rows
        table.whole.rows.append(line)
    return table


def _of_names(context: EditorContext, form: Names, path: AppPath) -> Table:
    """The columns are the names that any line has. In a list, no line has one."""
    assert isinstance(form.value, Names)
    fields, value, entries = Fields(context), context.files.get(path), _entries(context, path)
    table = Table(Field(path, "f", new_noun=form.noun), form.noun, new_column=form.value.noun)
    places = {key: (*path, name, key) for name, each in entries.items() for key in each}
    declared = context.checked.schema.options.get(str(path[1]))
    types = declared.attributes if declared else {}
    table.columns = [Column(key, str(types.get(key, "")), path=place) for key, place in places.items()]
    for index, name in enumerate(value or ()):
        line = Field((*path, index if isinstance(value, list) else name), f"f-{index}-line", name)
        line.rows = [
            _cell(fields, form.value.value, (*line.path, key), f"f-{index}-{number}", f"{key} of {name}")
            for number, key in enumerate(places)
        ]
        table.whole.rows.append(line)
    return table


def column_cells(context: EditorContext, path: AppPath) -> list[AppPath]:
    """Returns the cells that are filled in the column of one."""
    cells = ((*path[:2], name, path[-1]) for name in _entries(context, path[:2]))
    return [cell for cell in cells if context.files.get(cell) is not None]


def focus_in(table: Table, at: AppPath) -> str:
    if not is_within(at, table.whole.path) or (near := table.whole.nearest(at)) is table.whole:
        return "" if table.whole.rows else "f-new"
    line = next(each for each in table.whole.rows if is_within(at, each.path))
    labels = [column.label for column in table.columns if column.path]
    if not any(each.is_about_name for each in near.issues):
        return near.id if near.control else f"{near.id}-name"
    if near.path == line.path:
        return f"{line.id}-name"
    return f"f-column-{labels.index(str(at[-1]))}" if at[-1] in labels else f"{near.id}-name"


def _cell(fields: Fields, form: Form, path: AppPath, id_: str, label: str) -> Field:
    cell = fields.make(form, path, id_, label)
    if cell.control == "value" and "\n" not in (cell.text or ""):  # it is a literal, so it needs no help
        cell.control = "text"
    return cell


def _few_values(context: EditorContext, type_name: str | None) -> list[str]:
    if type_name == str(YES_NO):
        return ["yes", "no"]
    options = context.checked.schema.options.get(type_name or "")
    return list(options.options) if options else []


def _entries(context: EditorContext, path: AppPath) -> dict[str, dict[str, object] | str]:
    value = context.files.get(path)
    return value if isinstance(value, dict) else {}
