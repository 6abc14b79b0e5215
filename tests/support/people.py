"""An app of people and their companies, for the dashboard's names and dates."""

from datetime import UTC, datetime

PEOPLE = """
settings: {timezone: Europe/London}
options:
  Tier: [silver, Gold, Bronze]
types:
  Company: {name: text, city: text}
  Person:
    name: {type: text, index: yes}
    company: Company
    clients: list of Company
    boss: Person
    tier: Tier
    tags: list of text
    born: date
    visits: list of date
    score: {type: number, index: yes}
    active: yes/no
    notes: text
  User: {name: text}
workflows:
  hire:
    parameters:
      company: Company
      clients: {type: list of Company, optional: yes}
      starts: {type: date, default: 2027-06-01 09:00}
    steps:
      - create: Person
        set: {name: Recruit, company: "${company}", clients: "${clients}", born: "${starts}"}
  note:
    parameters:
      person: {type: Person, optional: yes}
      people: {type: list of Person, optional: yes}
      words: {type: list of text, optional: yes}
      day: {type: date, optional: yes}
      urgent: {type: yes/no, optional: yes}
    steps:
      - change: person
        set: {notes: noted}
        only_when: person is not empty
"""


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def create(app, type_name, **fields):
    return app.data.write(type_name, lambda writer: writer.create(fields))[0]


def populate(app):
    """Returns the ids by name. Two companies are called Twin, and go by their cities here."""
    app.load()
    ids = {name: create(app, "Company", name=name) for name in ("Zenith", "Acme Ltd", "Acme", "ébène")}
    ids |= {city: create(app, "Company", name="Twin", city=city) for city in ("Leeds", "York")}
    for name, company, fields in [
        ("Zoë", "Acme", {"tier": "Gold", "tags": ("VIP", "new"), "born": utc("1970-05-25 23:00"), "score": 0.1 + 0.2}),
        ("de la Cruz", "Zenith", {"tier": "silver", "clients": (ids["Zenith"], ids["Acme"]), "active": False}),
        ("Émile", "ébène", {"tier": "Bronze", "tags": ("non-VIP",), "born": utc("1970-05-26 22:59:59.999")}),
        ("Ann Smith", "Acme Ltd", {"clients": (ids["Acme Ltd"],), "born": utc("1970-05-26 23:00"), "active": True}),
        ("Unit 10", "Leeds", {"score": 0.3, "visits": (utc("2027-07-01 23:30"),)}),
        ("Unit 9", "York", {"score": 2.0, "born": utc("2027-10-31 01:30:15.250")}),
        ("Straße", None, {"born": utc("2027-10-31 00:30")}),
    ]:
        ids[name] = create(app, "Person", name=name, company=ids.get(company), boss=ids.get("Zoë"), **fields)
    return ids
