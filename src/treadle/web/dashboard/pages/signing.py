"""Signing in and out."""

from starlette.responses import Response

from treadle.app.auth import SESSION_SECONDS, AuthView
from treadle.web.dashboard.context import RequestContext


def by_link(context: RequestContext) -> Response:
    if (key := context.option("key")) is None:
        return context.render("sign_in.html", back=context.url("/"))
    problem = "This link has expired, or has been used. `treadle sign-in` prints a new one."
    return _sign_in(context, key, context.url("/editor" if context.can_edit else "/"), problem, by_link=True)


def by_form(context: RequestContext) -> Response:
    problem = "That is not a full token. One with limits cannot sign in."
    return _sign_in(context, context.field("token").strip(), context.page_address, problem, by_link=False)


def sign_out(context: RequestContext) -> Response:
    context.app.auth.sign_out(context.session or "", everywhere=bool(context.field("everywhere")))
    response = context.redirect(context.url("/sign-in"))
    context.set_cookie(response, context.cookie_name, "", 0)
    return response


def _sign_in(context: RequestContext, secret: str, back: str, problem: str, *, by_link: bool) -> Response:
    with context.app.database.view(AuthView) as view:
        is_signed_in = view.is_signed_in(context.request.cookies.get(context.cookie_name, ""))
    session = context.app.auth.sign_in(secret, by_link=by_link)
    if not (session or is_signed_in):
        return context.render("sign_in.html", 401, {"WWW-Authenticate": "Bearer"}, back=back, problem=problem)
    response = context.redirect(back)
    if session:
        context.set_cookie(response, context.cookie_name, session, SESSION_SECONDS)
    return response
