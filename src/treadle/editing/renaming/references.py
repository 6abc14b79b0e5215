"""Where a draft names what it declares."""

from collections.abc import Collection, Iterator

from treadle.definition.naming.references import Reference, references_in
from treadle.definition.naming.uses import Use, uses_in
from treadle.definition.read.forms import BareExpression
from treadle.definition.read.nodes import AppPath, Node
from treadle.editing.checking.checked import Checked
from treadle.editing.checking.fields import place_in
from treadle.editing.text.places import form_at
from treadle.expression.syntax.tokens import caseless, search_word


def uses(checked: Checked, path: AppPath = ()) -> Iterator[Use]:
    """Yields the uses outside expressions, in the app's files or in one part of them."""
    return uses_in(checked.compiled_app, checked.files.get(path), form_at(checked.files.data, path), path)


def references(checked: Checked, within: AppPath = (), names: Collection[str] = ("",)) -> Iterator[Reference]:
    """Yields the references in the app's files, or in one entry such as a workflow.

    With `names`, it reads only the texts that may have one of them. Of an expression that cannot be read, it yields
    those before the mistake.
    """
    around, words = checked.recompile(()), [*map(search_word, names)]
    for section, node in checked.app.entries.items():
        for name, entry in node.entries.items():
            if entry.file not in checked.files.documents or within not in ((), (section, name)):
                continue
            written = _texts(checked, checked.files.node((section, name)), (section, name))
            texts = [(path, text) for path, text in written if any(word in caseless(text) for word in words)]
            recompiled = checked.recompile((section, name)) if texts and section == "workflows" else around
            for path, text in texts:
                if place := place_in(checked, recompiled, path):
                    yield from references_in(path, text, place, checked.app)


def _texts(checked: Checked, node: Node | None, path: AppPath) -> Iterator[tuple[AppPath, str]]:
    if node is None:
        return
    if isinstance(node.content, str):
        yield path, node.content
    elif node.written.startswith("[") and isinstance(form_at(checked.files.data, path), BareExpression):
        yield path, node.written  # the expression `[a, b]`, which YAML takes for a list
    else:
        for part, inner in enumerate(node.content) if isinstance(node.content, tuple) else node.entries.items():
            yield from _texts(checked, inner, (*path, part))
