"""The URL that an application has for PostgreSQL works for Treadle too."""

import socket
from contextlib import closing

import pytest
import sqlalchemy as sa
from support.postgres import Postgres

from treadle import App, TreadleError
from treadle.store import Store
from treadle.store.backends.address import parse_address
from treadle.store.backends.postgres.url import read_url

USUAL = {"user": "ann", "password": "secret", "host": "db", "dbname": "shop"}
BOTH = {"host": "a,b", "port": "1,2", "target_session_attrs": "read-write"}


def read(url):
    return read_url(parse_address(url, "The URL"))


def refusal(url):
    with pytest.raises(TreadleError) as raised:
        Store(parse_address(url, "The URL")).close()
    assert "secret" not in str(raised.value) and raised.value.__cause__ is None
    return str(raised.value)


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.mark.parametrize(
    "scheme", ["postgres", "postgresql", *(f"postgresql+{each}" for each in ("asyncpg", "pg8000"))]
)
def test_the_driver_makes_no_difference(scheme):
    assert read(f"{scheme}://ann:secret@db/shop") == USUAL


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("ssl=require", {"sslmode": "require"}),
        ("ssl=verify_full&sslrootcert=/etc/ca.pem", {"sslmode": "verify-full", "sslrootcert": "/etc/ca.pem"}),
        ("ssl=True", {"sslmode": "require"}),
        ("ssl=false", {"sslmode": "disable"}),
        ("sslmode=verify-full&ssl=true", {"sslmode": "verify-full"}),
        ("ssl=require&sslmode=disable", {"sslmode": "require"}),
        ("sslmode=verify-ca&requiressl=1&sslmode=prefer", {"sslmode": "verify-ca"}),
        ("sslmode=require&sslaccept=strict", {"sslmode": "verify-full"}),
        ("sslmode=no-verify", {"sslmode": "require"}),
        ("sslmode=require&channel_binding=require", {"sslmode": "require", "channel_binding": "require"}),
        ("ssl=require&direct_tls=true", {"sslmode": "require", "sslnegotiation": "direct"}),
        ("pgbouncer=true&connection_limit=1&schema=public&supa=base-pooler.x", {}),
        ("prepared_statement_cache_size=0&command_timeout=9&timeout=2.5", {"connect_timeout": "3"}),
        ("options=-c+search_path%3Da+-c+timezone%3DUTC+2", {"options": "-c search_path=a -c timezone=UTC+2"}),
        ("schema=My%20Shop&options=endpoint%3Dep-1", {"options": r'endpoint=ep-1 -csearch_path="My\ Shop"'}),
        ("password=a+b@c&database=other&sslmode=&", {"password": "a+b@c", "dbname": "other"}),
        ("host=a:1&host=b:2", BOTH),
        ("host=a,b&port=1,2&target_session_attrs=prefer-standby", BOTH),
        ("host=a&host=b&port=1&port=2&target_session_attrs=primary", BOTH | {"target_session_attrs": "primary"}),
        ("host=/cloudsql/project:region:name", {"host": "/cloudsql/project:region:name"}),
        ("unix_sock=/run/postgresql/.s.PGSQL.5433", {"host": "/run/postgresql", "port": "5433"}),
        ("host=::1", {"host": "::1"}),
    ],
)
def test_parameters(query, options):
    assert read(f"postgresql+asyncpg://ann:secret@db/shop?{query}") == USUAL | options


@pytest.mark.parametrize(
    ("rest", "options"),
    [
        ("", {}),
        ("/shop?host=/run/postgresql", {"dbname": "shop", "host": "/run/postgresql"}),
        ("%2Frun%2Fpostgresql:5433", {"host": "/run/postgresql", "port": "5433"}),
        ("a:1,b:2", BOTH),
        ("[::1]:1,b", BOTH | {"host": "::1,b", "port": "1,"}),
        (":7?host=a,b", BOTH | {"port": "7"}),
        ("db:1/shop?user=ann@db", {"host": "db", "port": "1", "dbname": "shop", "user": "ann@db"}),
        ("ann@server:secret@db/shop", USUAL | {"user": "ann@server"}),
        ("ann:a/b?c#d:100%@db/shop", USUAL | {"password": "a/b?c#d:100%"}),
        ("ann:12/b@db/shop", USUAL | {"password": "12/b"}),
        ("ann:a%40b+@db/sh%C3%B6p", USUAL | {"password": "a@b+", "dbname": "shöp"}),
    ],
)
def test_users_and_hosts(rest, options):
    assert read(f"postgresql://{rest}") == options


def test_what_sqlalchemy_writes_is_read_back(tmp_path):
    query = {"host": ["a:1", "b:2"], "options": "-c search_path=shop"}
    url = sa.URL.create("postgresql+psycopg", "a@n", "s/e c@r+e%t?", database="shop", query=query)
    expected = {"user": url.username, "password": url.password, "dbname": "shop", "options": query["options"]}
    with App(tmp_path, database_url=url, environ={}) as app:
        assert read_url(app.engine.database.address) == expected | BOTH
    with pytest.raises(TreadleError, match="a text or a SQLAlchemy URL"):
        App(tmp_path, database_url=tmp_path)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("ann:secret@{}/shop?sslfactory=secret", "the parameter `sslfactory`"),
        ("ann:secret@{}/shop?ssl=secret", "unknown value for `ssl`"),
        ("ann:secret@{}/shop?timeout=secret", "`timeout` that is not a number"),
        ("ann:secret@{}/shop?port=secret", "port that is not a number"),
        ("ann:secret@{}/shop?host=/a,/b&port=1,2,3", "2 hosts and 3 ports"),
        ("ann:a@secret@{}/shop", "%40"),
        ("ann:a@b/secret@{}/shop", "%40"),
        ("ann:a@b?secret=c@{}/shop", "%40"),
        ("ann:secret%00@{}/shop", "cannot be read"),
        ("ann:secret@{}/shop", "Check that the server is up, and the host and the port in the URL."),
        ("ann:secret@{}/shop?channel_binding=maybe", "Correct that parameter"),
    ],
)
def test_a_refusal_names_its_cause_and_shows_no_password(rest, cause, closed_port):
    assert cause in refusal(f"postgresql://{rest.format(f'127.0.0.1:{closed_port}')}")


def test_what_the_server_refuses(postgres, postgres_url):
    assert "Create the database" in refusal(postgres.url("missing"))
    assert "Check the user" in refusal(postgres_url.replace("treadle@", "nobody:secret@"))
    for tls in "ssl=require", "ssl=true&sslmode=disable", "channel_binding=require":  # this server has no TLS
        assert "TLS parameters" in refusal(f"{postgres_url}?{tls}")


def test_a_schema_in_the_url_gets_the_tables(postgres, postgres_url):
    postgres.execute('CREATE SCHEMA "My Shop"', postgres_url)
    Store(f"{postgres_url}?schema=My%20Shop&ssl=prefer&pgbouncer=true").close()
    where = "SELECT schemaname FROM pg_tables WHERE tablename = 'treadle_state'"
    assert postgres.execute(where, postgres_url) == [("My Shop",)]


def test_a_schema_that_is_missing_is_named_as_the_cause(postgres_url):
    assert "The schema must exist" in refusal(f"{postgres_url}?schema=missing")


def test_a_pooler_that_refuses_a_schema_is_answered_with_the_way_round(postgres_url, open_pooler):
    assert "ALTER ROLE" in refusal(f"{open_pooler(postgres_url, 'transaction', 1).url}?schema=jobs")


@pytest.mark.parametrize(
    ("query", "path"),
    [
        ("schema=My%20Jobs", '"My Jobs"'),
        ("schema=jobs", "jobs"),
        ("options=-c+search_path%3DJobs,public+-c+timezone%3DUTC", "jobs, public"),
        ("options=--search-path%3Dpublic+--search_path%3Djobs", "jobs"),
    ],
)
def test_a_schema_that_a_pooler_drops_is_not_replaced_by_another(postgres, postgres_url, open_pooler, query, path):
    def url():
        return f"{open_pooler(postgres_url, 'transaction', 1, '', 'options').url}?{query}"

    where = "SELECT schemaname FROM pg_tables WHERE tablename = 'treadle_state'"
    postgres.execute('CREATE SCHEMA jobs; CREATE SCHEMA "My Jobs"', postgres_url)
    assert "ALTER ROLE" in refusal(url())
    assert postgres.execute(where, postgres_url) == []
    postgres.execute(f"ALTER ROLE treadle IN DATABASE {postgres_url.rpartition('/')[2]} SET search_path = {path}")
    Store(url()).close()
    assert postgres.execute(where, postgres_url) == [(path.partition(",")[0].strip('"'),)]


def test_of_several_hosts_the_one_that_takes_writes_is_used(postgres, migrated_url, closed_port):
    name = migrated_url.rpartition("/")[2]
    with Postgres() as other:
        other.execute(f"CREATE DATABASE {name}")
        other.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        hosts = [f"127.0.0.1:{port}" for port in (closed_port, other.port, postgres.port)]
        for rest in f"{','.join(hosts)}/{name}", f"/{name}?host={'&host='.join(hosts)}":
            with closing(Store(f"postgresql://treadle@{rest}")) as store, store.write() as tx:
                assert tx.journal.value("SELECT inet_server_port()") == postgres.port
        assert "takes writes" in refusal(f"postgresql://treadle:secret@{','.join(hosts[:2])}/{name}")
