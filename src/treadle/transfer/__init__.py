"""Things from and to files: CSV, xlsx and JSON Lines."""

from treadle.transfer.exporting import export_things
from treadle.transfer.folders import import_folder
from treadle.transfer.importing import import_file
from treadle.transfer.items import read_items
from treadle.transfer.model import DateOrder, DecimalMark, Format, Imported, ImportOptions, format_of

__all__ = [
    "DateOrder",
    "DecimalMark",
    "Format",
    "ImportOptions",
    "Imported",
    "export_things",
    "format_of",
    "import_file",
    "import_folder",
    "read_items",
]
