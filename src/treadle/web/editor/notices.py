"""What the editor says of a rename or a deletion: how far it reaches."""

from collections.abc import Sequence

from treadle.editing.renaming.renames import Renamed, places_using
from treadle.editing.text.paths import AppPath
from treadle.values.words import counted
from treadle.web.editor.context import EditorContext

MOST_PLACES = 5


def of_rename(context: EditorContext, renamed: Renamed | None) -> tuple[str, ...]:
    if renamed is None:
        return ()
    uses = f", and rewrote {counted(renamed.uses, 'use')}." if renamed.uses else ". Nothing in the app uses it."
    said = [f"Renamed `{renamed.old}` to `{renamed.new}`{uses}"]
    if renamed.is_option:
        said.append("It also has the new name in texts, exports and the APIs.")
    if renamed.displays:
        said.append(f"Check where its `display` is read: {_listed(context, renamed.displays)}.")
    return tuple(said)


def of_deletion(context: EditorContext, path: AppPath) -> tuple[str, ...]:
    """It must be called before the deletion, since only what exists has uses."""
    name = context.files.get(path) if isinstance(path[-1], int) else path[-1]
    if places := places_using(context.checked, path):
        where = f"in {counted(len(places), 'place')}: {_listed(context, places)}"
        return (f"Deleted `{name}`, which is still used {where}.", "Change those, or undo.")
    return (f"Deleted `{name}`. Undo brings it back.",) if len(path) == 2 else ()


def _listed(context: EditorContext, places: Sequence[AppPath]) -> str:
    more = [f"and {len(places) - MOST_PLACES:,} more"] if len(places) > MOST_PLACES else []
    return "; ".join([*map(context.place, places[:MOST_PLACES]), *more])
