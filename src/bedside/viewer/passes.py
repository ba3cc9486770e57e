"""A person's pass to the viewer, and the browsers in which it has been used."""

import hmac
import re
import secrets
from dataclasses import dataclass, replace
from typing import Literal, Self

from aiohttp import web

# Without those that are easily taken for one another. Twelve of them are 59 bits.
_PASSCODE_SIGNS, _PASSCODE_GROUPS = "abcdefghjkmnpqrstuvwxyz23456789", 3
# assets/sign-in.js knows the second name too.
_BROWSER_COOKIE, _TURN_COOKIE = "bedside-browser", "bedside-turn"
_COOKIE_VALUE = re.compile(r"[\w.-]{1,64}", re.A)
# They must outlast the browser's session, as the addresses in its history do.
_COOKIE_SECONDS = 365 * 24 * 3600

Role = Literal["owner", "rater", "nobody"]


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode("utf-8", "replace"), secret.encode())


@dataclass(frozen=True)
class Browser:
    """A browser, known by two random cookies: an `id` that it keeps, and a `turn` that changes with its user.

    They go to every port, so a new turn also ends the sign-ins to other viewers. They open nothing, and so scripts may
    use the turn: a page blanks itself when it changes, and can sign out while the viewer is down.
    """

    id: str
    turn: str

    @classmethod
    def of(cls, request: web.Request) -> Self:
        given = {name: value for name, value in request.cookies.items() if _COOKIE_VALUE.fullmatch(value)}
        return cls(given.get(_BROWSER_COOKIE) or secrets.token_urlsafe(16), given.get(_TURN_COOKIE, ""))

    @property
    def role(self) -> str:
        return self.turn.partition(".")[0]

    def handed_to(self, role: Role) -> Self:
        return replace(self, turn=f"{role}.{secrets.token_urlsafe(16)}")

    def set_cookies(self, response: web.StreamResponse) -> None:
        for name, value in ((_BROWSER_COOKIE, self.id), (_TURN_COOKIE, self.turn)):
            # Lax, so that they also come with an address that was clicked in a mail.
            response.set_cookie(name, value, path="/", max_age=_COOKIE_SECONDS, samesite="Lax")


class Pass:
    """One person's ways in: the `token` of an address, a `passcode` that is never in an address, and a cookie.

    A browser sends a host's cookies to all of its ports, and so to other users' servers on a shared node. Hence the
    cookie is not the token, and is bound to a random `prefix` of the path, which they cannot guess.
    """

    def __init__(self, role: Role) -> None:
        self.role = role
        self.token, self._secret = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        self.passcode = "-".join(
            "".join(secrets.choice(_PASSCODE_SIGNS) for _ in range(4)) for _ in range(_PASSCODE_GROUPS)
        )
        self.prefix = secrets.token_hex(12)
        # A name of its own, so that no other server can set a cookie in its place.
        self._cookie = f"bedside-{secrets.token_hex(8)}"
        # By a browser's id, the turn in which this person last signed in there.
        self._turns: dict[str, str] = {}

    def has_passcode(self, typed: str) -> bool:
        return is_same(re.sub(r"[\W_]", "", typed).lower(), self.passcode.replace("-", ""))

    def is_shown_as_cookie(self, request: web.Request) -> bool:
        prefix = request.path.removeprefix("/").partition("/")[0]
        return is_same(prefix, self.prefix) & is_same(request.cookies.get(self._cookie, ""), self._secret)

    def has_ended_in(self, browser: Browser) -> bool:
        """Whether this person signed in there, and someone has since signed in or out."""
        return self._turns.get(browser.id, browser.turn) != browser.turn

    def sign_in(self, browser: Browser, response: web.StreamResponse) -> None:
        # A person's own tabs go on side by side, and so do an owner's several viewers. Anyone else's turn ends.
        if not (self._turns.get(browser.id) == browser.turn or self.role == browser.role == "owner"):
            browser = browser.handed_to(self.role)
        self._turns[browser.id] = browser.turn
        response.set_cookie(self._cookie, self._secret, path=f"/{self.prefix}/", httponly=True, samesite="Strict")
        browser.set_cookies(response)
