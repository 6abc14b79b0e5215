"""Things from and to files: CSV, xlsx and JSON."""

from treadle.transfer.exporting import export_things
from treadle.transfer.folders import types_in
from treadle.transfer.importing import Import
from treadle.transfer.items import read_items
from treadle.transfer.model import DateOrder, DecimalMark, Format, Imported, ImportOptions, format_of
from treadle.transfer.proposals import MissingTypes, Proposal

__all__ = [
    "DateOrder",
    "DecimalMark",
    "Format",
    "Import",
    "ImportOptions",
    "Imported",
    "MissingTypes",
    "Proposal",
    "export_things",
    "format_of",
    "read_items",
    "types_in",
]
