"""The server and its tokens: serve, sign-in, and token create, list and revoke."""

import logging
import os
import re
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import signals
from treadle.cli.commands.project import begin_app, pass_over_problems
from treadle.cli.commands.working import mention_queues
from treadle.cli.logs import log
from treadle.cli.opening import open_app
from treadle.cli.options import HERE, AsJson, Calls, Folder, Grace, QueueNames, filled
from treadle.cli.output import command_line, say, say_all, say_json, say_json_list, say_result, tell
from treadle.errors import TreadleError
from treadle.values.dates import from_millis, iso

if TYPE_CHECKING:
    from treadle.app.model import TokenLimits

commands = typer.Typer()
tokens = typer.Typer(help="Create, list and revoke the tokens of the APIs.", rich_markup_mode=None)
commands.add_typer(tokens, name="token")

_ONCE = "The link works once, within an hour."

Name = Annotated[str, typer.Argument(metavar="NAME", help="What the token is called in lists.")]


@commands.command()
def serve(
    port: Annotated[int, typer.Option("--port", metavar="P", min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", callback=filled, help="0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    prefix: Annotated[
        str | None,
        typer.Option(
            "--prefix", metavar="PATH", callback=filled, help="Serve /version-test in place of the live site."
        ),
    ] = None,
    edit: Annotated[
        bool, typer.Option("--edit", help="Add the editor. Whoever can sign in can then change the app's files.")
    ] = False,
    switch: Annotated[bool, typer.Option("--switch", help="Move the database from one prefix to another.")] = False,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave all runs to `treadle work`.")] = False,
    no_reload: Annotated[bool, typer.Option("--no-reload", help="Do not load the app when its files change.")] = False,
    calls: Calls = None,
    queues: QueueNames = None,
    grace: Grace = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Serve the dashboard and the APIs, and work on all jobs."""
    from treadle.cli.arguments import read_duration, taken_queues
    from treadle.editing.drafts.draft import Draft
    from treadle.web.backend import Backend
    from treadle.web.reloading import Findings, Reloader
    from treadle.web.server import Server, address_of, listen, restart

    if (taken := taken_queues(queues)) and no_worker:
        raise TreadleError("--queues is for the server's worker, and --no-worker leaves that out. Remove one.")
    longest = read_duration("--grace", grace)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # a bad form is the caller's to hear about
    prefix, opened = (prefix or "").removesuffix("/"), time.time_ns()
    with listen(host, port) as listener:
        with open_app(folder, timed_log=True) as app, ExitStack() as stack:
            if edit:
                begin_app(app)
                Draft(app.folder).state()  # writes the remaining files, if a kill came while it was going live
            reloader = None if no_reload else Reloader(app, opened)
            problems = pass_over_problems(app) if edit else None
            backend = stack.enter_context(
                closing(Backend(app, prefix=prefix, switch=switch, works=not no_worker, queues=taken, edits=edit))
            )
            if reloader:
                backend.findings = reloader.findings = Findings(refusal=problems)
            worker = None if no_worker else app.worker(calls=calls, queues=taken, grace=longest)
            server = Server(backend, worker, reloader)
            url = address_of(listener) + prefix
            local = address_of(listener).replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
            app.auth.note_address(local)
            with signals.stopping(server.stop):
                log.info("Serving %s at %s, as process %d.", app.folder.resolve(), url, os.getpid())
                mention_queues(app, taken)
                if as_json:
                    say_json({"url": url, "sign_in": local + prefix + app.auth.sign_in_path()})
                elif sys.stdout.isatty():
                    link = local + prefix + app.auth.sign_in_path()
                    say(f"Open the {'editor' if edit else 'dashboard'} at {link}\n{_ONCE}")
                else:  # whoever reads a log must not be able to sign in
                    log.info("For a link to the dashboard: %s", command_line(folder, "sign-in"))
                sys.stdout.flush()
                has_new_code = server.serve_on(listener)
            if not has_new_code:
                log.info("Stopped. Unfinished work is kept.")
        if has_new_code:
            restart(listener)


@commands.command("sign-in")
def sign_in(
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="The dashboard's address, if not where it was last served."),
    ] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Print a link that signs in to the dashboard once."""
    if url is not None and not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", url):
        raise TreadleError(f"--url: `{url}` is not the dashboard's address. Write it like https://ops.example.com.")
    with open_app(folder) as app:
        link = app.auth.sign_in_link(url)
    if as_json:
        say_json({"sign_in": link})
    else:
        say(link)
        tell(_ONCE)


@tokens.command()
def create(
    name: Name,
    workflows: Annotated[
        list[str] | None, typer.Option("--workflow", metavar="NAME", help="Limit it to this workflow. May be repeated.")
    ] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="NAME", help="Limit it to this type. May be repeated.")
    ] = None,
    metrics: Annotated[bool, typer.Option("--metrics", help="Limit it to /metrics.")] = False,
    as_user: Annotated[
        bool, typer.Option("--as-user", help="Let a limited token name any user, in the header Treadle-User.")
    ] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Make a token, and show it this once. With limits, it reaches only what they name."""
    from treadle.app.auth import limits_for

    with open_app(folder) as app:
        limits = None
        if workflows or types or metrics:
            limits = limits_for(app.definition, workflows or (), types or (), metrics=metrics, as_user=as_user)
        secret = app.auth.create_token(name, limits)
    if as_user and limits is None:
        tell("This is a full token, which reaches everything. For a limited one, add --workflow or --type.")
    if as_json:
        say_json({"token": secret, "name": name})
    else:
        say(secret)
        tell("Keep it now: it cannot be shown again. Send it in the header `Authorization: Bearer TOKEN`.")


@tokens.command("list")
def list_(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """List the tokens' names and limits."""
    from treadle.cli.views.text import date_text

    with open_app(folder) as app:
        found, zone = app.auth.tokens(), app.zone
    created = {each.name: from_millis(each.created) for each in found}
    if as_json:
        say_json_list(
            {"name": each.name, "created": iso(created[each.name]), "limits": each.limits and asdict(each.limits)}
            for each in found
        )
    elif found:
        width = max(len(each.name) for each in found)
        say_all(f"{each.name:{width}}  {date_text(created[each.name], zone)}  {_reach(each.limits)}" for each in found)
    else:
        say(f"There are no tokens. Make one with: {command_line(folder, 'token', 'create', 'NAME')}")


@tokens.command()
def revoke(name: Name, folder: Folder = HERE, as_json: AsJson = False) -> None:
    """End a token. Running servers refuse it within a second."""
    with open_app(folder) as app:
        app.auth.revoke_token(name)
    say_result(as_json, {"revoked": name}, f"Revoked `{name}`.")


def _reach(limits: "TokenLimits | None") -> str:
    if limits is None:
        return "everything"
    named = [*(f"workflow {name}" for name in limits.workflows), *(f"type {name}" for name in limits.types)]
    return ", ".join([*named, *["metrics"] * limits.metrics, *["as any user"] * limits.as_user])
