"""Counts the items of long list fields that are read from the database, written to it, or gone through in memory."""

from collections import Counter

from treadle.store.data.list_fields import ListField
from treadle.store.journal import Journal
from treadle.values.lists import ListView


def count_list_work(monkeypatch):
    work, entry, write, iterate = Counter(), ListField._entry, Journal.write, ListView.__iter__

    def read(field, row):
        work["read"] += 1
        return entry(field, row)

    def written(journal, table, sql, values):
        work["written"] += table.startswith("treadle_items_")
        write(journal, table, sql, values)

    def gone_through(view):
        for item in iterate(view):
            work["gone through"] += 1
            yield item

    monkeypatch.setattr(ListField, "_entry", read)
    monkeypatch.setattr(Journal, "write", written)
    monkeypatch.setattr(ListView, "__iter__", gone_through)
    return work
