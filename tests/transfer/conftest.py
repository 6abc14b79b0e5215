import io
from contextlib import closing, contextmanager
from functools import partial
from itertools import count

import openpyxl
import pytest

from treadle.definition import load
from treadle.errors import TreadleError
from treadle.store import Store
from treadle.store.staging.tables import Staging
from treadle.transfer import Import, ImportOptions, export_things

APP = """
settings:
  timezone: Europe/Berlin
options:
  Status: [Open, Done]
types:
  User:
    name: text
  Project:
    name: text
    tasks: list of Task
  Task:
    name: text
    price: number
    rank: {type: number, default: 7}
    due: date
    done: yes/no
    code: {type: text, unique: yes}
    photo: file
    status: Status
    tags: list of text
    scores: list of number
    days: list of date
    checks: list of yes/no
    project: Project
    parent: Task
    after: list of Task
"""


class Site:
    """An app with an empty database."""

    def __init__(self, folder, definition, url=None):
        self.folder, self.definition = folder, definition
        self._open = partial(Store, url or folder / "data.db", durable=False)
        self.store = self._open()
        with self.store.write() as tx:
            tx.catalog.follow(definition.schema)

    def load(self, content, type="Task", file="in.csv", **options):
        path = self.folder / file
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.load_files({path: type}, ImportOptions(**options))[0]

    def load_files(self, types, options, **more):
        with closing(self._open()) as store:
            with store.read() as tx:
                tx.catalog.use(self.definition.schema)
                staging = Staging(tx)
            return store.transact(Import(staging, self.definition, types, options, **more).write)

    def load_sheets(self, sheets, **options):
        workbook, out = openpyxl.Workbook(), io.BytesIO()
        workbook.remove(workbook.active)
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        workbook.save(out)
        return self.load(out.getvalue(), file="in.xlsx", **options)

    def refusal(self, content, **options):
        """The message, once it is sure that nothing was imported."""
        before = self.everything()
        with pytest.raises(TreadleError) as caught:
            (self.load_sheets if isinstance(content, dict) else self.load)(content, **options)
        assert self.everything() == before
        return str(caught.value)

    def export(self, format, type="Task"):
        out = io.BytesIO()
        with self.store.write() as tx:
            export_things(tx, self.definition, type, out, format)
        return out.getvalue()

    def create(self, values, type="Task"):
        with self.store.write() as tx:
            return tx.things(type).create(values)

    def rows(self, *fields, type="Task"):
        with self.store.write() as tx:
            return [tuple(row) for row in tx.things(type).scan(fields)]

    def column(self, field, type="Task"):
        return [value for (value,) in self.rows(field, type=type)]

    def everything(self, type="Task"):
        return self.rows(*self.definition.schema.types[type].fields, type=type)


@pytest.fixture(scope="session")
def new_site(tmp_path_factory):
    root, numbers = tmp_path_factory.mktemp("transfer"), count()
    (root / "app.yaml").write_text(APP)
    definition = load(root, {})

    @contextmanager
    def make(url=None):
        (folder := root / str(next(numbers))).mkdir()
        site = Site(folder, definition, url)
        with closing(site.store):
            yield site

    return make


@pytest.fixture
def site(new_site):
    with new_site() as site:
        yield site


@pytest.fixture
def site_on_each_database(new_site, environ):
    with new_site(environ.get("TREADLE_DATABASE_URL")) as site:
        yield site
