"""Signing in and out."""

from starlette.responses import Response

from treadle.app import sessions
from treadle.web.dashboard.visit import Visit


def by_link(visit: Visit) -> Response:
    if (key := visit.option("key")) is None:
        return visit.render("sign_in.html", back=visit.url("/"))
    return _sign_in(visit, key, visit.url("/"), "This link has expired. `treadle serve` prints a new one as it starts.")


def by_form(visit: Visit) -> Response:
    problem = "That is not a full token. One with limits cannot sign in."
    return _sign_in(visit, visit.field("token").strip(), visit.page_address, problem)


def sign_out(visit: Visit) -> Response:
    session, everywhere = visit.session or "", bool(visit.field("everywhere"))
    visit.app.database.transact(lambda ledger: sessions.sign_out(ledger.tx, session, everywhere=everywhere))
    response = visit.redirect(visit.url("/sign-in"))
    visit.set_cookie(response, visit.cookie_name, "", 0)
    return response


def _sign_in(visit: Visit, secret: str, back: str, problem: str) -> Response:
    with visit.reading() as ledger:  # a stranger must not be able to take the write lock
        if not sessions.may_sign_in(ledger.tx, secret):
            if sessions.is_signed_in(ledger.tx, visit.request.cookies.get(visit.cookie_name, "")):
                return visit.redirect(back)
            return visit.render("sign_in.html", 401, {"WWW-Authenticate": "Bearer"}, back=back, problem=problem)
    session = visit.app.database.transact(lambda ledger: sessions.sign_in(ledger.tx, secret))
    response = visit.redirect(back)
    visit.set_cookie(response, visit.cookie_name, session, sessions.SESSION_SECONDS)
    return response
