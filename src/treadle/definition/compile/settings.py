"""`settings` and `services`. Their expressions see only constants and `env`."""

from dataclasses import replace
from zoneinfo import ZoneInfo

from treadle.definition.compile.calls import check_absolute, read_addresses, read_headers
from treadle.definition.compile.compiler import Compiler
from treadle.definition.compile.conversions import wire_template
from treadle.definition.model import EmailSettings, Limits, Service, Settings
from treadle.definition.read import scalars
from treadle.definition.read.nodes import Node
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
    return service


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
