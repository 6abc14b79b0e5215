"""Signing in and out."""

from collections.abc import Callable

from starlette.responses import Response

from treadle.app import sessions
from treadle.store import Transaction
from treadle.web.dashboard.context import RequestContext


def by_link(context: RequestContext) -> Response:
    if (key := context.option("key")) is None:
        return context.render("sign_in.html", back=context.url("/"))
    problem = "This link has expired, or has been used. `treadle sign-in` prints a new one."
    return _sign_in(context, key, sessions.is_link, sessions.use_link, context.url("/"), problem)


def by_form(context: RequestContext) -> Response:
    problem = "That is not a full token. One with limits cannot sign in."
    token = context.field("token").strip()
    return _sign_in(context, token, sessions.is_full_token, sessions.use_token, context.page_address, problem)


def sign_out(context: RequestContext) -> Response:
    session, everywhere = context.session or "", bool(context.field("everywhere"))
    context.app.database.transact(lambda unit: sessions.sign_out(unit.tx, session, everywhere=everywhere))
    response = context.redirect(context.url("/sign-in"))
    context.set_cookie(response, context.cookie_name, "", 0)
    return response


def _sign_in(
    context: RequestContext,
    secret: str,
    is_valid: Callable[[Transaction, str], bool],
    use: Callable[[Transaction, str], str | None],
    back: str,
    problem: str,
) -> Response:
    with context.reading() as unit:  # a stranger must not be able to take the write lock
        may_sign_in = is_valid(unit.tx, secret)
        is_signed_in = sessions.is_signed_in(unit.tx, context.request.cookies.get(context.cookie_name, ""))
    session = context.app.database.transact(lambda unit: use(unit.tx, secret)) if may_sign_in else None
    if not (session or is_signed_in):
        return context.render("sign_in.html", 401, {"WWW-Authenticate": "Bearer"}, back=back, problem=problem)
    response = context.redirect(back)
    if session:
        context.set_cookie(response, context.cookie_name, session, sessions.SESSION_SECONDS)
    return response
