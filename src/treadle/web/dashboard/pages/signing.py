"""Signing in and out."""

from collections.abc import Callable

from starlette.responses import Response

from treadle.app import sessions
from treadle.store import Transaction
from treadle.web.dashboard.visit import Visit


def by_link(visit: Visit) -> Response:
    if (key := visit.option("key")) is None:
        return visit.render("sign_in.html", back=visit.url("/"))
    problem = "This link has expired, or has been used. `treadle sign-in` prints a new one."
    return _sign_in(visit, key, sessions.is_link, sessions.use_link, visit.url("/"), problem)


def by_form(visit: Visit) -> Response:
    problem = "That is not a full token. One with limits cannot sign in."
    token = visit.field("token").strip()
    return _sign_in(visit, token, sessions.is_full_token, sessions.use_token, visit.page_address, problem)


def sign_out(visit: Visit) -> Response:
    session, everywhere = visit.session or "", bool(visit.field("everywhere"))
    visit.app.database.transact(lambda unit: sessions.sign_out(unit.tx, session, everywhere=everywhere))
    response = visit.redirect(visit.url("/sign-in"))
    visit.set_cookie(response, visit.cookie_name, "", 0)
    return response


def _sign_in(
    visit: Visit,
    secret: str,
    is_valid: Callable[[Transaction, str], bool],
    use: Callable[[Transaction, str], str | None],
    back: str,
    problem: str,
) -> Response:
    with visit.reading() as unit:  # a stranger must not be able to take the write lock
        may_sign_in = is_valid(unit.tx, secret)
        is_signed_in = sessions.is_signed_in(unit.tx, visit.request.cookies.get(visit.cookie_name, ""))
    session = visit.app.database.transact(lambda unit: use(unit.tx, secret)) if may_sign_in else None
    if not (session or is_signed_in):
        return visit.render("sign_in.html", 401, {"WWW-Authenticate": "Bearer"}, back=back, problem=problem)
    response = visit.redirect(back)
    if session:
        visit.set_cookie(response, visit.cookie_name, session, sessions.SESSION_SECONDS)
    return response
