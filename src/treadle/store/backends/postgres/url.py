"""Turns the URL that an application has, for whichever driver, into libpq's options."""

import math
import re
from collections.abc import Mapping
from urllib.parse import unquote

from psycopg.pq import Conninfo

from treadle.errors import TreadleError

Options = dict[str, str]

_HOST = r"(?:\[[^\]@/]+\]|[^:,@/?\[]*)(?::[0-9]*)?"
_URL = r"[^:]+://(?:([^:/?]*)(?::({password}))?@)?({host}(?:,{host})*)(?:/([^?@]*))?(?:\?(.*))?"
# libpq's reading, and else SQLAlchemy's, in which a password may hold a slash.
_READINGS = [re.compile(_URL.format(host=_HOST, password=each), re.DOTALL) for each in ("[^@/]*", "[^@]*")]
_WITH_PORT = re.compile(r"(\[.*\]|[^:]*)(?::([0-9]*))?")

_TLS_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")  # weakest first
_MODES = {mode: mode for mode in _TLS_MODES} | {"verify_ca": "verify-ca", "verify_full": "verify-full"}
_TLS = {
    "sslmode": _MODES | {"no-verify": "require"},
    "ssl": _MODES | {"true": "require", "1": "require", "false": "disable", "0": "disable"},
    "requiressl": {"1": "require", "0": "prefer"},
    "sslaccept": {"strict": "verify-full", "accept_invalid_certs": "prefer"},
}
# These tune another driver or its pool. None bears on TLS or on where the tables are.
_IGNORED = {
    *("prepared_statement_cache_size", "statement_cache_size", "max_cached_statement_lifetime", "command_timeout"),
    *("max_cacheable_statement_size", "async_fallback", "plugin", "prepare_threshold", "prepareThreshold"),
    *("tcp_keepalive", "pgbouncer", "connection_limit", "pool_timeout", "socket_timeout", "pool", "encoding"),
    *("supa", "workaround", "uselibpqcompat"),
}
NO_WRITES = "session is read-only|in hot standby mode"  # as libpq says of a host that it has passed over
SCHEMA_BY_ROLE = (
    "Take `options` and `schema` out of the URL. For a schema behind a pooler, use `ALTER ROLE ... SET search_path`."
)
_SEARCH_PATH = re.compile(r"(?:-c\s*|--)search[_-]path=((?:\\.|\S)*)", re.IGNORECASE)
# What a failure to connect says, and what to do about it. The first that matches counts.
_ADVICE = {
    NO_WRITES: "None of the URL's hosts that answered takes writes.",
    "password|role .* does not exist": "Check the user and the password in the URL.",
    "database .* does not exist": "Create the database, or correct its name in the URL.",
    "pg_hba": "Let this user and machine in, in the server's pg_hba.conf, or connect as that file asks.",
    "unsupported startup parameter.*options": SCHEMA_BY_ROLE,
    r"invalid .*value|unsupported startup parameter": "Correct that parameter in the URL.",
    "SSL|certificate|channel binding": "Check the URL's TLS parameters against the server's settings.",
}


def read_url(url: str) -> Options:
    """Returns the options to connect with. Raises if a parameter is unknown, since it might ask for more security."""
    found = next(filter(None, (reading.fullmatch(url) for reading in _READINGS)), None)
    if not found or "\0" in unquote(url):
        raise _unreadable()
    user, password, hosts, database, query = (part or "" for part in found.groups())
    given = _parameters(query)
    options = {"user": unquote(user), "password": unquote(password), "dbname": unquote(database)}
    options |= _hosts(hosts, given.pop("host", []), given.pop("port", []))
    options["sslmode"] = _tls_mode({name: given.pop(name) for name in _TLS if name in given})
    known = {option.keyword.decode() for option in Conninfo.get_defaults()}
    options |= {name: values[-1] for name, values in given.items() if name in known}
    for name in (name for name in given if name not in known and name not in _IGNORED):
        if (translated := _translate(name, given[name][-1], options)) is None:
            if "@" in query or not name.isidentifier():  # it may be a part of the password
                raise _unreadable()
            raise _refusal(f"has the parameter `{name}`, which is not known. Remove it, or use libpq's name for it")
        options |= translated
    has_several = "," in options["host"] + options.get("hostaddr", "")
    if has_several and options.get("target_session_attrs") != "primary":
        options["target_session_attrs"] = "read-write"
    return {name: value for name, value in options.items() if value}


def advice(error: str, options: Mapping[str, object]) -> str:
    """Returns what to do about a failure to connect."""
    if "password" in error and options.get("password") == "***":
        return "The URL's password is `***`, as `str(url)` writes it. Give `database_url` the URL object itself."
    found = (fix for sign, fix in _ADVICE.items() if re.search(sign, error))
    return next(found, "Check that the server is up, and the host and the port in the URL.")


def asks_for_another_path(options: str, search_path: str) -> bool:
    """Returns whether libpq's `options` set a `search_path` that is not this one, however either is quoted."""
    asked = _SEARCH_PATH.findall(options)
    return bool(asked) and _schemas(re.sub(r"\\(.)", r"\1", asked[-1])) != _schemas(search_path)


def _schemas(search_path: str) -> list[str]:
    return [quoted or plain.lower() for quoted, plain in re.findall(r'"([^"]*)"|([^",\s]+)', search_path)]


def _parameters(query: str) -> dict[str, list[str]]:
    given: dict[str, list[str]] = {}
    for name, has_value, value in (pair.partition("=") for pair in query.split("&") if pair):
        if not has_value:
            raise _unreadable()
        # SQLAlchemy writes a space as a plus, which libpq takes literally. Around an option's dash it must be a space.
        text = re.sub(r"(?<=-c)\+|\+(?=-)", " ", value) if name == "options" else value
        if text:
            given.setdefault(unquote(name), []).append(unquote(text))
    return given


def _hosts(before_path: str, hosts: list[str], ports: list[str]) -> Options:
    """Returns the lists of hosts and of ports. The parameters win over what stands before the path."""
    written = [(unquote(host), port) for host, port in map(_split_port, before_path.split(","))]
    pairs = [_split_port(each) for each in ",".join(hosts).split(",")] if hosts else written
    numbers = [port for _, port in (pairs if any(port for _, port in pairs) else written)]
    numbers = ",".join(ports).split(",") if ports else numbers
    if not all(re.fullmatch("[0-9]*", number) for number in numbers):
        raise _refusal("has a port that is not a number. Correct it")
    if len(pairs) > 1 and len(numbers) not in (1, len(pairs)):
        raise _refusal(f"has {len(pairs)} hosts and {len(numbers)} ports. Give one port for all, or one for each")
    return {"host": ",".join(host for host, _ in pairs), "port": ",".join(numbers) if any(numbers) else ""}


def _split_port(host: str) -> tuple[str, str]:
    """Leaves whole a bare IPv6 address, and a socket's folder with colons in it."""
    found = _WITH_PORT.fullmatch(host)
    return (found[1].strip("[]"), found[2] or "") if found else (host, "")


def _tls_mode(given: dict[str, list[str]]) -> str:
    """Returns the strictest mode that any parameter asks for."""
    modes = []
    for name, values in given.items():
        if not all(value.lower() in _TLS[name] for value in values):
            choices = ", ".join(value for value in _TLS[name] if not value.startswith("verify_"))
            raise _refusal(f"has an unknown value for `{name}`. Use one of {choices}")
        modes += [_TLS[name][value.lower()] for value in values]
    return max(modes, key=_TLS_MODES.index, default="")


def _translate(name: str, value: str, options: Options) -> Options | None:
    """Returns libpq's options for another driver's parameter, or None if there are none."""
    match name:
        case "database":
            return {"dbname": value}
        case "timeout":
            if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", value):
                raise _refusal("has a `timeout` that is not a number of seconds. Correct it")
            return {"connect_timeout": str(math.ceil(float(value)))}
        case "direct_tls":
            return {} if value.lower() in ("false", "0") else {"sslnegotiation": "direct"}
        case "unix_sock":
            folder, _, port = value.partition("/.s.PGSQL.")
            return {"host": folder, "port": port}
        case "schema" if value == "public":  # the default, and a pooler may refuse any option
            return {}
        case "schema" | "currentSchema" | "search_path":
            path = '"{}"'.format(value.replace('"', '""')) if name == "schema" else value
            escaped = re.sub(r"[\s\\]", r"\\\g<0>", path)
            return {"options": f"{options.get('options', '')} -csearch_path={escaped}".lstrip()}
    return None


def _refusal(problem: str) -> TreadleError:
    return TreadleError(f"The database's URL {problem}.")


def _unreadable() -> TreadleError:
    return _refusal(
        "cannot be read. It must look like postgresql://user:password@host:5432/database?name=value, "
        "with any @, / or % in the password written as %40, %2F or %25"
    )
