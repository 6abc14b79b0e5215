"""A stand-in for a Bubble app's APIs, on the loopback address. It keeps the limits and errors that Bubble documents."""

import json
import random
import threading
from bisect import bisect_right
from collections import deque
from datetime import datetime
from urllib.parse import urlsplit

from support.web import WebServer

TOKEN = "stand-in-admin-token"
PAGE, CEILING, PER_MINUTE = 100, 50_000, 15_000


class Bubble(WebServer):
    """`things` has a list of dicts for each type. Every `busy_every`th request gets a 429, as if others called too."""

    def __init__(self, things, *, ceiling=CEILING, busy_every=None):
        super().__init__()
        self.things = {type: {thing["_id"]: thing for thing in each} for type, each in things.items()}
        self.ceiling, self.busy_every = ceiling, busy_every
        self.workflow_calls, self.writes = [], []
        self.busy_replies = self.over_the_limit = self.pages = 0
        self.before_answer = lambda request: None  # it has taken effect by then
        self._lock, self._recent, self._count = threading.Lock(), deque(), 0
        self._random, self._sorted = random.Random(0), {}
        self.answer = self._answer

    def delete(self, type, ids):
        with self._lock:
            for id in ids:
                del self.things[type][id]
            self._sorted.pop(type, None)

    def _answer(self, request):
        with self._lock:
            reply = self._refuse(request) or self._route(request)
        self.before_answer(request)
        return reply

    def _refuse(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"error_class": "Unauthorized", "translation": "You must authenticate to call this method"}
        self._count += 1
        self._recent.append(request.at)
        while self._recent[0] < request.at - 60:
            self._recent.popleft()
        if len(self._recent) > PER_MINUTE:
            self.over_the_limit += 1
        elif self.busy_every and self._count % self.busy_every == 0:
            self.busy_replies += 1
        else:
            return None
        return _error(429, "ERROR", "Too many requests")

    def _route(self, request):
        match request.method, urlsplit(request.path).path.removeprefix("/api/1.1/").split("/"):
            case "POST", ["wf", name]:
                self.workflow_calls.append((name, request.json))
                return 200, {"status": "success", "response": {}}
            case _, ["obj", type, *_] if type not in self.things:
                return _error(404, "NOT_FOUND", f"Type not found {type}")
            case "GET", ["obj", type]:
                return self._search(type, {name: values[0] for name, values in request.query.items()})
            case "PATCH", ["obj", type, id]:
                return self._change(type, id, request.json)
        return _error(404, "NOT_FOUND", "Not found")

    def _change(self, type, id, fields):
        if (thing := self.things[type].get(id)) is None:
            return _error(404, "MISSING_DATA", f"Missing object of type {type}: object with id {id} does not exist")
        if unknown := fields.keys() - thing.keys():
            return _error(400, "ERROR", f"Unrecognized field: {min(unknown)}")
        thing.update(fields)
        self.writes.append(id)
        return 204, b""

    def _search(self, type, query):
        """Only by `Created Date`. Ties come in no stable order, unless `_id` is a further sort field."""
        if type not in self._sorted:
            self._sorted[type] = sorted(self.things[type].values(), key=lambda thing: (_made(thing), thing["_id"]))
        things, first = self._sorted[type], 0
        for constraint in json.loads(query.get("constraints", "[]")):
            if (constraint["key"], constraint["constraint_type"]) != ("Created Date", "greater than"):
                return _error(404, "NOT_FOUND", f"Constraint type not found {constraint['constraint_type']}")
            first = max(first, bisect_right(things, datetime.fromisoformat(constraint["value"]), key=_made))
        if "_id" not in [each["sort_field"] for each in json.loads(query.get("additional_sort_fields", "[]"))]:
            things = sorted(things, key=lambda thing: (_made(thing), self._random.random()))
        cursor, limit = int(query.get("cursor", 0)), min(int(query.get("limit", PAGE)), PAGE)
        page = things[first + cursor : first + min(cursor + limit, self.ceiling)]
        results = [{name: value for name, value in thing.items() if value is not None} for thing in page]
        remaining = max(len(things) - first - cursor - len(page), 0)
        self.pages += 1
        return 200, {"response": {"cursor": cursor, "results": results, "count": len(page), "remaining": remaining}}


def _made(thing):
    return datetime.fromisoformat(thing["Created Date"])


def _error(code, status, message):
    return code, {"statusCode": code, "body": {"status": status, "message": message}}
