"""A rater's whole site. It has only a `RaterSession`, so nothing in it can name a system, a run or a folder."""

import logging
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl

from aiohttp import web

from bedside.core.errors import BedsideError, describe_bug
from bedside.models.model import in_daemon_thread
from bedside.review.blinding import tidy
from bedside.review.form import COMMENT, UNSURE, Form, Item, Value
from bedside.review.rater_session import RaterSession
from bedside.runner.progress import show_messages
from bedside.viewer.access import TOKEN
from bedside.viewer.rendering import Page, asset_handlers, render
from bedside.viewer.request import Address, NotFoundError

_PREFIX = re.compile(r"/(?:[0-9a-f]{24}/)?")
_TROUBLE = "The review cannot be read or written just now. Please tell the person who runs it."
# A longer scale gets a field to type in, since its ratings have no key each.
_LAST_DIGIT = 9

_log = logging.getLogger("bedside")


class _UnfitError(Exception):
    """A rating that the form does not allow."""


def _keys(form: Form, name: str) -> list[tuple[int, str, str]]:
    """Each option's value, label and key; none for a scale that is typed."""
    options = form.options(name)
    if form.kind_of(name):
        # The first verdict always means yes and the last no. Their own first letters could be the key for a comment.
        keys = {0: "y", len(options) - 1: "n"}
        return [(value, label.capitalize(), keys.get(value, "x")) for value, label in options.items()]
    ordinary = [(value, label[0].upper() + label[1:], label[0].lower()) for value, label in options.items()]
    return ordinary if max(options) <= _LAST_DIGIT else []


def _marks_in(fields: Mapping[str, str], form: Form, item: Item) -> dict[str, Value | None]:
    marks: dict[str, Value | None] = {}
    asked = set(form.asked(item))
    for name, text in fields.items():
        number = re.fullmatch(r"[0-9]{1,3}", text.strip()) if name != COMMENT else None
        marks[name] = value = int(number[0]) if number else tidy(text) or None
        if name not in asked and name != COMMENT:
            raise _UnfitError("There is no such question.")
        if value is not None and not form.accepts(item, name, value):
            raise _UnfitError(f"Give {form.allowed(name)}.")
    return marks


class RaterSite:
    """The handler of all of one rater's requests."""

    def __init__(self, session: RaterSession, prefix: str) -> None:
        self._session, self._prefix = session, prefix
        self._assets = asset_handlers()
        show_messages()

    async def __call__(self, request: web.Request) -> web.StreamResponse:
        name = _PREFIX.sub("", request.path, count=1)
        if request.method not in ("GET", "HEAD") and (request.method, name) not in (("POST", "save"), ("POST", "rate")):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
        if name in self._assets:
            return await self._assets[name](request)
        address = Address(self._prefix, name, [(key, value) for key, value in request.query.items() if key != TOKEN])
        body = (await request.read()).decode(errors="replace")
        fields = dict(parse_qsl(body, keep_blank_values=True)) if request.method == "POST" else None
        response: web.Response = await in_daemon_thread(lambda: self._respond(address, fields))
        return response

    def _respond(self, address: Address, fields: Mapping[str, str] | None) -> web.Response:
        try:
            return self._page(address) if fields is None else self._save(address, fields)
        except NotFoundError as error:
            status, message = 404, str(error)
        except _UnfitError as error:
            status, message = 400, str(error)
        except Exception as error:
            # The reason may name a folder, so it goes to the owner alone.
            reason = error if isinstance(error, BedsideError | OSError) else describe_bug(error, quote=False)
            _log.warning("A request of %s failed: %s", self._session.rater, reason)
            status, message = 503, _TROUBLE
        if address.page == "save":
            return web.Response(status=status, text=message)
        return self._html(address, ("rating/problem.html", {"message": message}), status)

    def _html(self, address: Address, page: Page, status: int = 200) -> web.Response:
        html = render(address, (page[0], {**page[1], "rater": self._session.rater}))
        return web.Response(status=status, text=html, content_type="text/html")

    def _item(self, address: Address, form: Form) -> Item:
        if (item := form.by_code.get(address.get("item"))) is None:
            raise NotFoundError("There is no such item. The review may have been drawn anew.")
        return item

    def _save(self, address: Address, fields: Mapping[str, str]) -> web.Response:
        item = self._item(address, form := self._session.form())
        self._session.save(item.code, _marks_in(fields, form, item))
        if address.page == "save":
            return web.Response(status=204)
        # A browser without scripts has sent the whole form.
        return web.Response(status=303, headers={"Location": address.link("next", item=item.code)})

    def _page(self, address: Address) -> web.Response:
        form, marks = self._session.form(), self._session.marks()
        order = form.order_for(self._session.rater)
        done = [form.is_done(item, marks.get(item.code, {})) for item in order]
        left = [item for item, finished in zip(order, done, strict=True) if not finished]
        shared = {"form": form, "order": order, "done": done, "left": left}
        if address.page == "":
            return self._html(address, ("rating/overview.html", shared))
        if address.page not in ("rate", "next"):
            raise NotFoundError("There is no such page.")
        place = order.index(item := self._item(address, form))
        if address.page == "next":
            later = [each for each, finished in zip(order[place + 1 :], done[place + 1 :], strict=True) if not finished]
            target = address.link("rate", item=later[0].code) if later else address.link("")
            return web.Response(status=303, headers={"Location": target})
        values = {
            "item": item,
            "place": place,
            "marks": marks.get(item.code, {}),
            "options": {name: _keys(form, name) for name in form.asked(item)},
            "same_case": place > 0 and order[place - 1].group == item.group,
            "unsure": UNSURE,
        }
        return self._html(address, ("rating/item.html", shared | values))
