"""The YAML files of an app at one moment, read as one tree. It can be read whatever problems it has."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from treadle.definition.read.files import APP_FILE
from treadle.definition.read.nodes import Node, node_at
from treadle.editing.text.disk import Disk
from treadle.editing.text.document import Document
from treadle.editing.text.paths import AppPath, Data, data_at


class AppFiles:
    """It never changes. An edit makes another, which shares the nodes of all entries that are still the same."""

    def __init__(self, documents: Iterable[Document] = ()) -> None:
        self.documents = {document.name: document for document in sorted(documents, key=lambda each: each.name)}

    @classmethod
    def read(cls, folder: Path) -> AppFiles:
        return cls().with_texts(Disk(folder).read())

    def with_texts(self, texts: Mapping[str, str]) -> AppFiles:
        if texts == self.texts:
            return self
        found = ((name, text, self.documents.get(name)) for name, text in texts.items())
        return AppFiles(old if old and old.raw == text else Document(name, text, old) for name, text, old in found)

    def with_document(self, document: Document) -> AppFiles:
        return AppFiles({**self.documents, document.name: document}.values())

    @cached_property
    def texts(self) -> dict[str, str]:
        return {name: document.raw for name, document in self.documents.items()}

    @cached_property
    def problems(self) -> list[tuple[Node, str]]:
        """What is wrong with the files as YAML."""
        return [problem for document in self.documents.values() for problem in document.problems]

    @cached_property
    def data(self) -> dict[str, Any]:
        """The values of all files. Of two with one name it has the first, as a check does."""
        merged: dict[str, Any] = {}
        for document in self.documents.values():
            for key, section in document.data.items() if isinstance(document.data, dict) else ():
                first = merged.get(key)
                if not first:
                    merged[key] = section.copy() if isinstance(section, dict) else section
                elif isinstance(first, dict) and isinstance(section, dict):
                    first.update({name: value for name, value in section.items() if name not in first})
        return merged

    def roots(self) -> list[Node]:
        """Returns the nodes of each file that is YAML."""
        return [document.root for document in self.documents.values() if document.root is not None]

    def get(self, path: AppPath) -> Data | None:
        """Returns the value at a path, which must not be changed, or None if there is none."""
        return data_at(self.data, path)

    def node(self, path: AppPath) -> Node | None:
        """Returns the node at a path, as it was read. That of a section has the entries of all files."""
        if len(path) > 1:
            document = self.documents.get(self.file_of(path))
            return node_at(document.root if document else None, path)
        if not path:
            return Node(APP_FILE, 0, {key: node for key in self.data if (node := self.node((key,)))})
        found = [node for root in self.roots() if (node := node_at(root, path))]
        entries = {name: entry for node in reversed(found) for name, entry in node.entries.items()}
        if len(found) > 1 and entries:
            return Node(found[0].file, 0, {name: entries[name] for name in self.data[str(path[0])]}, path=path)
        return next(iter(found), None)

    def file_of(self, path: AppPath) -> str:
        """Returns the file that has a place or, for a new name, the first that has its section."""
        for known in (path[:2], path[:1]):
            for name, document in self.documents.items():
                if data_at(document.data, known) is not None:
                    return name
        return APP_FILE

    def place(self, path: AppPath) -> str:
        """Returns the file and the line of a place, or of the nearest that exists around it."""
        name = self.file_of(path)
        document = self.documents.get(name)
        return f"{name}:{document.line(path)}" if document and document.root else name
