"""A person's pass to the viewer, and the browser's turn, which says whose sign-in there is the latest."""

import hmac
import re
import secrets
from dataclasses import dataclass
from typing import Literal, Self

from aiohttp import web

# Without those that are easily taken for one another. Twelve of them are 59 bits.
_PASSCODE_SIGNS, _PASSCODE_GROUPS = "abcdefghjkmnpqrstuvwxyz23456789", 3
# assets/sign-in.js knows this name too.
_TURN_COOKIE = "bedside-turn"
_TURN = re.compile(r"(owner|rater|nobody)\.[\w-]{1,64}", re.A)
# It must outlast the browser's session, as the addresses in its history do.
_TURN_SECONDS = 365 * 24 * 3600

Role = Literal["owner", "rater", "nobody"]


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode("utf-8", "replace"), secret.encode())


@dataclass(frozen=True)
class Turn:
    """A random value that a browser gets anew when its user changes. It is empty until a review is served there.

    A sign-in holds only for the turn in which it was made. The cookie goes to every port, so a new turn also ends the
    sign-ins to other viewers. It opens nothing by itself, and so scripts may use it: a page blanks itself when it
    changes, and can sign out while the viewer is down.
    """

    value: str

    @classmethod
    def of(cls, request: web.Request) -> Self:
        given = request.cookies.get(_TURN_COOKIE, "")
        return cls(given if _TURN.fullmatch(given) else "")

    @classmethod
    def new(cls, role: Role) -> Self:
        return cls(f"{role}.{secrets.token_urlsafe(16)}")

    @property
    def role(self) -> str:
        return self.value.partition(".")[0]

    def set_cookie(self, response: web.StreamResponse) -> None:
        # Lax, so that it also comes with an address that was clicked in a mail.
        response.set_cookie(_TURN_COOKIE, self.value, path="/", max_age=_TURN_SECONDS, samesite="Lax")


class Pass:
    """One person's ways in: the `token` of an address, a `passcode` that is never in an address, and a cookie.

    A browser sends a host's cookies to all of its ports, and so to other users' servers on a shared node. Hence the
    cookie is not the token, and is bound to a random `prefix` of the path, which they cannot guess.
    """

    def __init__(self, role: Role) -> None:
        self.role = role
        self.token, self._secret = secrets.token_urlsafe(32), secrets.token_bytes(32)
        self.passcode = "-".join(
            "".join(secrets.choice(_PASSCODE_SIGNS) for _ in range(4)) for _ in range(_PASSCODE_GROUPS)
        )
        self.prefix = secrets.token_hex(12)
        self.token_is_used = False
        self._spent: list[str] = []
        # A name of its own, so that no other server can set a cookie in its place.
        self._cookie = f"bedside-{secrets.token_hex(8)}"

    def spend_token(self) -> None:
        """Replace the token, since its address now lies in a browser's history."""
        self._spent.append(self.token)
        self.token, self.token_is_used = secrets.token_urlsafe(32), False

    def had_token(self, token: str) -> bool:
        return any(is_same(token, each) for each in self._spent)

    def has_passcode(self, typed: str) -> bool:
        return is_same(re.sub(r"[\W_]", "", typed).lower(), self.passcode.replace("-", ""))

    def _proof(self, turn: Turn) -> str:
        return hmac.new(self._secret, turn.value.encode(), "sha256").hexdigest()

    def is_signed_in(self, request: web.Request) -> bool:
        prefix = request.path.removeprefix("/").partition("/")[0]
        cookie = request.cookies.get(self._cookie, "")
        return is_same(prefix, self.prefix) & is_same(cookie, self._proof(Turn.of(request)))

    def sign_in(self, response: web.StreamResponse, turn: Turn) -> None:
        response.set_cookie(self._cookie, self._proof(turn), path=f"/{self.prefix}/", httponly=True, samesite="Strict")
        if turn.value:
            turn.set_cookie(response)

    def sign_out(self, response: web.StreamResponse) -> None:
        """End this person's sign-ins in every browser, and everyone's in this one."""
        self._secret = secrets.token_bytes(32)
        if self.token_is_used:
            self.spend_token()
        response.del_cookie(self._cookie, path=f"/{self.prefix}/")
        Turn.new("nobody").set_cookie(response)
