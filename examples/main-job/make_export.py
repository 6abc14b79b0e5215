"""Writes made-up invoices in the form of a Bubble CSV export.

python make_export.py FILE [COUNT]
"""

import csv
import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

HEADER = [
    "Customer",
    "Amount",
    "Due",
    "Status",
    "Tags",
    "Creation Date",
    "Modified Date",
    "Slug",
    "Creator",
    "unique id",
]
FIRST = datetime(2025, 1, 1, 9, tzinfo=UTC)


def bubble_date(date):
    return f"{date:%b} {date.day}, {date.year} {(date.hour - 1) % 12 + 1}:{date:%M} {'am' if date.hour < 12 else 'pm'}"


def invoice(number, chance):
    created = FIRST + timedelta(minutes=5 * number)
    return [
        f"Customer {chance.randrange(1, 5000)}",
        chance.randrange(500, 500_000) / 100,
        bubble_date(created + timedelta(days=30)),
        chance.choice(["Open", "Overdue", "Paid", "Paid"]),
        " , ".join(chance.sample(["print", "online", "export", "yearly"], chance.randrange(3))),
        bubble_date(created),
        bubble_date(created),
        "",
        "(App admin)",
        f"{round(created.timestamp() * 1000)}x{chance.randrange(10**17, 10**18)}",
    ]


def main(path, count=100_000):
    chance = random.Random(1)
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(HEADER)
        writer.writerows(invoice(number, chance) for number in range(int(count)))


if __name__ == "__main__":
    main(*sys.argv[1:])
