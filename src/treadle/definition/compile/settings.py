"""`settings` and `services`. Their expressions see only constants and `env`."""

from dataclasses import replace
from zoneinfo import ZoneInfo

from treadle.definition.compile.calls import check_absolute, read_addresses, read_headers
from treadle.definition.compile.compiler import Compiler, sound
from treadle.definition.compile.conversions import wire_template, wire_value
from treadle.definition.model import EmailSettings, Limits, OAuth2, Service, Settings
from treadle.definition.read import scalars
from treadle.definition.read.nodes import Mistake, Node
from treadle.expression.model import Expression
from treadle.values.types import TEXT

DEFAULT_MAX_DEPTH = 10
_NEEDS_A_RUN = ("search", "current user", "current date/time", "scheduled date/time", "random string")


def read_settings(compiler: Compiler, node: Node) -> Settings:
    zone = compiler.setting(node.get("timezone"), scalars.zone) or ZoneInfo("UTC")
    email = node.section("email")
    return Settings(
        zone=zone,
        max_depth=compiler.setting(node.get("max_depth"), scalars.count_or_none) or DEFAULT_MAX_DEPTH,
        email=EmailSettings(
            _address(compiler, email.get("from")), "server" in email, _address(compiler, email.get("alerts"))
        ),
        allow_hosts=compiler.settings(node.listed("allow_hosts"), scalars.host),
    )


def read_service(compiler: Compiler, name: str, node: Node) -> Service:
    compiler = compiler.with_env()
    service = Service(name, (), read_headers(compiler, node), read_limits(compiler, node))
    with compiler.problems.at(node):
        service = replace(service, url=wire_template(compiler, node["url"]))
        check_absolute(service.url, node["url"])
    if "oauth2" in node:
        for header, value in node.section("headers").items():
            if header.lower() == "authorization":
                compiler.problems.add(
                    value.as_name(), "`oauth2` sets the header `Authorization`. Remove one of the two."
                )
        with compiler.problems.at(node["oauth2"]):
            service = replace(service, oauth2=_oauth2(compiler, node["oauth2"]))
    return service


def _oauth2(compiler: Compiler, node: Node) -> OAuth2:
    secrets = {key: _secret(compiler, node[key], key) for key in ("client_secret", "refresh_token") if key in node}
    if not secrets and not node.lost:
        raise Mistake(node.lacking("client_secret"), "`oauth2` needs a `client_secret`, a `refresh_token` or both.")
    token_url = wire_template(compiler, node["token_url"])
    check_absolute(token_url, node["token_url"])
    return OAuth2(
        token_url=token_url,
        client_id=wire_value(compiler, node["client_id"]),
        client_secret=secrets.get("client_secret"),
        refresh_token=secrets.get("refresh_token"),
        scope=tuple(wire_value(compiler, each) for each in node.listed("scope")),
        logs_in_by_body="client_auth" in node and node["client_auth"].text == "body",
    )


def _secret(compiler: Compiler, node: Node, key: str) -> Expression:
    secret = sound(compiler.value(node, None))
    if secret.term.op != "env":
        raise Mistake(node, f"A secret does not belong in the app. Write `{key}: ${{env {key.upper()}}}`.")
    return secret


def read_limits(compiler: Compiler, node: Node) -> Limits | None:
    if "rate" not in node and "concurrency" not in node:
        return None
    gap = compiler.setting(node.get("rate"), scalars.gap)
    return Limits(gap, compiler.setting(node.get("concurrency"), scalars.count))


def check_no_run_is_needed(compiler: Compiler) -> None:
    for node, expression in compiler.compiled:
        if any(term.op in _NEEDS_A_RUN for term in expression.term.walk()):
            compiler.problems.add(node, "Settings and services read only constants and `env`. Move this to a step.")


def _address(compiler: Compiler, node: Node | None) -> Expression | None:
    if node is not None:
        with compiler.problems.at(node):
            return compiler.convert(read_addresses(compiler.with_env(), node), TEXT)
    return None
