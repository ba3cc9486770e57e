"""A rater's whole site. It has only a `RaterSession`, so nothing in it can name a system, a run or a folder."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl

from aiohttp import web

from bedside.core.errors import BedsideError, describe_bug
from bedside.models.model import in_daemon_thread
from bedside.review.blinding import tidy
from bedside.review.form import COMMENT, UNSURE, Form, Item, Value
from bedside.review.rater_session import OwnRatings, RaterSession
from bedside.review.sentences import Sentence
from bedside.runner.progress import show_messages
from bedside.viewer.access import TOKEN
from bedside.viewer.item_layout import layout_of
from bedside.viewer.rendering import Page, asset_handlers, render
from bedside.viewer.request import Address, NotFoundError

_PREFIX = re.compile(r"/(?:[0-9a-f]{24}/)?")
_TROUBLE = "The review cannot be read or written just now. Please tell the person who runs it."
_FOR_SCRIPTS = ("save", "save-kept")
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


def _value_in(name: str, text: str) -> Value | None:
    number = re.fullmatch(r"[0-9]{1,3}", text.strip()) if name != COMMENT else None
    return int(number[0]) if number else tidy(text) or None


def _change_in(fields: Mapping[str, str], form: Form, item: Item) -> tuple[dict[str, Value | None], dict[str, bool]]:
    """The marks that a form's fields give, and the sentences that they mark as wrong or no longer do."""
    marks: dict[str, Value | None] = {}
    sentences: dict[str, bool] = {}
    asked = {*form.asked(item), COMMENT}
    for name, text in fields.items():
        if name in asked:
            marks[name] = value = _value_in(name, text)
            if value is not None and not form.accepts(item, name, value):
                raise _UnfitError(f"Give {form.allowed(name)}.")
        elif sentence := Sentence.named(name, item):
            sentences[sentence.name] = bool(text)
        else:
            raise _UnfitError("There is no such question.")
    return marks, sentences


def _stored_fields(own: OwnRatings, item: Item) -> dict[str, Value]:
    """What is stored of an item, by the names of its page's fields."""
    return {**own.marks(item), **{sentence.name: 1 for sentence in own.wrong_sentences(item)}}


def _still_new(fields: Sequence[tuple[str, str]], stored: Mapping[str, Value]) -> dict[str, str]:
    """Of the changes that a browser kept, those that nothing has overtaken.

    A field comes with every value that it had in that browser, of which the last is the change. If another value is
    stored, the rater has since rated the item elsewhere, and the later word counts.
    """
    histories = defaultdict[str, list[str]](list)
    for name, text in fields:
        histories[name].append(text)
    return {
        name: texts[-1]
        for name, texts in histories.items()
        if stored.get(name) != _value_in(name, texts[-1]) and stored.get(name) in (_value_in(name, t) for t in texts)
    }


class RaterSite:
    """The handler of all of one rater's requests."""

    def __init__(self, session: RaterSession, prefix: str) -> None:
        self._session, self._prefix = session, prefix
        self._assets = asset_handlers()
        # A service worker acts only for the folder that it is served from.
        self._assets["offline.js"] = self._assets["assets/offline-worker.js"]
        show_messages()

    async def __call__(self, request: web.Request) -> web.StreamResponse:
        name = _PREFIX.sub("", request.path, count=1)
        if request.method not in ("GET", "HEAD") and not (request.method == "POST" and name in ("rate", *_FOR_SCRIPTS)):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
        if name in self._assets:
            return await self._assets[name](request)
        address = Address(self._prefix, name, [(key, value) for key, value in request.query.items() if key != TOKEN])
        if name == "offline":
            # The browser stores this page, so it has neither the rater's name nor their key.
            return web.Response(text=render(address, ("rating/offline.html", {})), content_type="text/html")
        body = (await request.read()).decode(errors="replace")
        fields = parse_qsl(body, keep_blank_values=True) if request.method == "POST" else None
        response: web.Response = await in_daemon_thread(lambda: self._respond(address, fields))
        return response

    def _respond(self, address: Address, fields: Sequence[tuple[str, str]] | None) -> web.Response:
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
        if address.page in _FOR_SCRIPTS:
            return web.Response(status=status, text=message)
        return self._html(address, ("rating/problem.html", {"message": message}), status)

    def _html(self, address: Address, page: Page, status: int = 200) -> web.Response:
        html = render(address, (page[0], {**page[1], "rater": self._session.rater, "key": self._session.key}))
        return web.Response(status=status, text=html, content_type="text/html")

    def _item(self, address: Address, form: Form) -> Item:
        if (item := form.by_code.get(address.get("item"))) is None:
            raise NotFoundError("There is no such item. The review may have been drawn anew.")
        return item

    def _save(self, address: Address, fields: Sequence[tuple[str, str]]) -> web.Response:
        item = self._item(address, form := self._session.form())
        is_kept = address.page == "save-kept"
        given = _still_new(fields, _stored_fields(self._session.ratings(), item)) if is_kept else dict(fields)
        if given:
            self._session.save(item, *_change_in(given, form, item))
        if address.page in _FOR_SCRIPTS:
            return web.Response(status=204)
        # A browser without scripts has sent the whole form.
        return web.Response(status=303, headers={"Location": address.link("next", item=item.code)})

    def _page(self, address: Address) -> web.Response:
        form, own = self._session.form(), self._session.ratings()
        order = form.order_for(self._session.rater)
        done = [form.is_done(item, own.marks(item)) for item in order]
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
            "marks": own.marks(item),
            "wrong": (wrong := own.wrong_sentences(item)),
            "layout": layout_of(item, wrong),
            "options": {name: _keys(form, name) for name in form.asked(item)},
            "same_case": place > 0 and order[place - 1].group == item.group,
            "unsure": UNSURE,
        }
        return self._html(address, ("rating/item.html", shared | values))
