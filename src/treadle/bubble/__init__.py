"""From the export of a Bubble app to the files of a Treadle app, and a report of what could not be translated."""

from treadle.bubble.converting import REPORT_FILE, convert
from treadle.bubble.report import Report

__all__ = ["REPORT_FILE", "Report", "convert"]
