"""Signing in with a token, and out again."""

from fastapi import APIRouter, Request, Response

from latentfit_api.http.guards import TOKEN_COOKIE
from latentfit_api.pages.forms import Posted, Queried, own_address
from latentfit_api.pages.rendering import go_to, page
from latentfit_infra import accounts

router = APIRouter()

REMEMBERED_SECONDS = 30 * 24 * 3600


@router.get("/sign-in")
def show_sign_in(request: Request, form: Queried) -> Response:
    if request.state.caller:
        return go_to(own_address(form.text("next")))
    return page(request, "sign_in", form=form, refused=False)


@router.post("/sign-in")
def sign_in(request: Request, form: Posted) -> Response:
    token = form.text("token")
    with request.app.state.database.read() as session:
        if accounts.authenticate(session, token) is None:
            return page(request, "sign_in", 422, form=form, refused=True)
    # A proxy that ends TLS may not say so, but the browser's Origin does.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response = go_to(own_address(form.text("next")))
    lifetime = REMEMBERED_SECONDS if "remember" in form else None
    response.set_cookie(TOKEN_COOKIE, token, lifetime, secure=secure, httponly=True, samesite="lax")
    return response


@router.post("/sign-out")
def sign_out() -> Response:
    response = go_to("/sign-in")
    response.delete_cookie(TOKEN_COOKIE)
    return response
