"""Signing in with a token, and out again."""

from fastapi import APIRouter, Request, Response

from latentfit_api.http.guards import SESSION_COOKIE
from latentfit_api.pages.forms import Posted, Queried, own_address
from latentfit_api.pages.rendering import go_to, page
from latentfit_infra import accounts

router = APIRouter()

SESSION_SECONDS = 12 * 3600
REMEMBERED_SECONDS = 30 * 24 * 3600


@router.get("/sign-in")
def show_sign_in(request: Request, form: Queried) -> Response:
    if request.state.caller:
        return go_to(own_address(form.text("next")))
    return page(request, "sign_in", form=form, refused=False)


@router.post("/sign-in")
def sign_in(request: Request, form: Posted) -> Response:
    lifetime = REMEMBERED_SECONDS if "remember" in form else None
    with request.app.state.database.write() as session:
        secret = accounts.begin_visit(session, form.text("token"), lifetime or SESSION_SECONDS)
    if secret is None:
        return page(request, "sign_in", 422, form=form, refused=True)
    # A proxy that ends TLS may not say so, but the browser's Origin does.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response = go_to(own_address(form.text("next")))
    response.set_cookie(
        SESSION_COOKIE, secret, lifetime, secure=secure, httponly=True, samesite="lax"
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    with request.app.state.database.write() as session:
        accounts.end_visit(session, request.cookies.get(SESSION_COOKIE, ""))
    response = go_to("/sign-in")
    response.delete_cookie(SESSION_COOKIE)
    response.headers["Clear-Site-Data"] = '"cache"'
    return response
