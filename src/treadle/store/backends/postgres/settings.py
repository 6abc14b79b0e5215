"""The settings that Treadle needs of PostgreSQL, whatever the server, the database or the role has as defaults."""

from functools import lru_cache

_ALWAYS = {
    "lock_timeout": "1s",  # so that a waiter can look round for frozen workers and for a stop
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "jit": "off",
    "extra_float_digits": "3",
}
_SINCE_17 = {"transaction_timeout": "0"}
_OF_A_SESSION = {
    "default_transaction_isolation": "read committed",
    "idle_session_timeout": "0",
    "tcp_keepalives_idle": "5",
    "tcp_keepalives_interval": "2",
    "tcp_keepalives_count": "3",
}
_DURABLE = "coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on')"


def fixed_settings(version: int, name: str, *, local: bool) -> dict[str, str]:
    """Returns all of the settings but `synchronous_commit`, which depends on the server's."""
    settings = _ALWAYS | (_SINCE_17 if version >= 170000 else {}) | ({} if local else _OF_A_SESSION)
    return settings | {"application_name": name}


@lru_cache(maxsize=64)
def settings_query(version: int, name: str, *, local: bool) -> str:
    """Returns a query that makes the settings, for the transaction or for the session. `name` is the connection's."""
    values = {key: f"'{value}'" for key, value in fixed_settings(version, name, local=local).items()}
    values["synchronous_commit"] = _DURABLE
    return "SELECT " + ", ".join(f"set_config('{key}', {value}, {local})" for key, value in values.items())


def startup_options(version: int, synchronous_commit: str) -> str:
    """Returns libpq's `options` that make the settings, but for the connection's name, a session's defaults."""
    settings = fixed_settings(version, "", local=False) | {"synchronous_commit": synchronous_commit}
    del settings["application_name"]
    return " ".join(f"-c {key}=" + value.replace(" ", r"\ ") for key, value in settings.items())


def reset_query(version: int) -> str:
    """Returns a query that resets a transaction's settings. After a RESET ALL in it, they count as the session's."""
    names = [*_ALWAYS, *(_SINCE_17 if version >= 170000 else ()), "synchronous_commit"]
    return "SELECT " + ", ".join(f"set_config('{name}', NULL, false)" for name in names)
