"""Who may see the viewer: a browser on loopback that has signed in with a token or a passcode."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qs

from aiohttp import web
from aiohttp.typedefs import Handler

from bedside.viewer.passes import Browser, Pass, is_same
from bedside.viewer.rendering import asset_handlers, render
from bedside.viewer.request import Address

TOKEN = "token"

# Under this path lie the page to sign in and its styles, which need no pass.
_PUBLIC = "sign-in"
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.I)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Server": "Bedside",
}


def _from_own_pages(request: web.Request, host: str) -> bool:
    origin = request.headers.get("Origin")
    if origin is None:
        return request.method in ("GET", "HEAD")
    # Under no-referrer, a browser posts a page's own form with the origin "null".
    if origin == "null":
        return request.headers.get("Sec-Fetch-Site") == "same-origin"
    return origin.lower() == f"http://{host.lower()}"


def _see_other(address: str) -> web.Response:
    return web.Response(status=303, headers={"Location": address})


def _sign_in_page(reason: str, status: int = 403) -> web.Response:
    html = render(Address(_PUBLIC, "", []), ("sign_in.html", {"reason": reason}))
    return web.Response(status=status, text=html, content_type="text/html")


class Access:
    """The owner's pass opens the application's routes. A guest's opens that guest's one handler, and no route.

    People may share a browser, and an address stays in its history. So where a person's sign-in has ended, neither
    their address nor their cookie opens anything until they give their passcode.
    """

    def __init__(self) -> None:
        self.owner = Pass("owner")
        self._guests: dict[Pass, Handler] = {}
        self._assets = {f"/{_PUBLIC}/{name}": handler for name, handler in asset_handlers().items()}

    def invite(self, guest: Pass, handler: Handler) -> None:
        self._guests[guest] = handler

    def protect(self, app: web.Application) -> None:
        """Guard every route of the application, also those added later."""
        app.middlewares.append(self._admit)
        app.on_response_prepare.append(self._seal)

    async def _by_passcode(self, request: web.Request, holders: Iterable[Pass]) -> web.StreamResponse:
        typed = parse_qs((await request.read()).decode(errors="replace")).get("passcode", [""])[0]
        holder = next((each for each in holders if each.has_passcode(typed)), None)
        if holder is None:
            return _sign_in_page("wrong")
        holder.sign_in(Browser.of(request), response := _see_other(f"/{holder.prefix}/"))
        return response

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Any port, since a tunnel may end at another one.
        if not _LOOPBACK.fullmatch(host := request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="The viewer answers only at 127.0.0.1 or localhost. Use an SSH tunnel.\n")
        if not _from_own_pages(request, host):
            raise web.HTTPForbidden(text="The viewer takes no request from another site.\n")
        handlers, is_post = {self.owner: handler, **self._guests}, request.method == "POST"
        if request.path in self._assets:
            return await self._assets[request.path](request)
        if request.path == f"/{_PUBLIC}/":
            return await self._by_passcode(request, handlers) if is_post else _sign_in_page("signed out", 200)
        token, browser = request.query.get(TOKEN, ""), Browser.of(request)
        by_token = next((each for each in handlers if is_same(token, each.token)), None)
        holder = by_token or next((each for each in handlers if each.is_shown_as_cookie(request)), None)
        if holder is None or holder.has_ended_in(browser):
            return _sign_in_page("ended" if holder else "unknown")
        if is_post and request.path == f"/{holder.prefix}/sign-out":
            browser.handed_to("nobody").set_cookies(signed_out := _see_other(f"/{_PUBLIC}/"))
            return signed_out
        response = await handlers[holder](request)
        if by_token:
            holder.sign_in(browser, response)
        return response

    async def _seal(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
