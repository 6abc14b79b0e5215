"""Sends a request and follows its redirects, without giving its headers or its body to another site."""

import time
from collections.abc import Callable, Container
from dataclasses import dataclass, replace

import httpx

from treadle.outside.model import Ending, Failure
from treadle.outside.reply import Reply
from treadle.outside.request import PLAIN_HEADERS, Request, headers_size
from treadle.outside.scrubber import Scrubber
from treadle.outside.statuses import READS
from treadle.outside.url import is_web, origin

REDIRECTS, MAX_REDIRECTS = (301, 302, 303, 307, 308), 10

Send = Callable[[Request, float], Reply]  # makes one request by a `time.monotonic` deadline, or raises Failure


@dataclass(slots=True)
class Route:
    """How far a request has come through its redirects."""

    request: Request  # the latest
    reply: Reply | None = None  # to it
    size: int = 0  # of all that was sent and received
    acted: bool = False  # the server has dealt with a write, and sent us on to read the result

    def follow(self, send: Send, seconds: float, scrubber: Scrubber, accept: Container[int] = ()) -> Reply:
        """Returns the first reply that is no redirect, or whose status is accepted. Raises Failure."""
        first, deadline = self.request, time.monotonic() + seconds
        for _ in range(MAX_REDIRECTS + 1):
            self.reply = None
            self.size += self.request.size
            self.reply = reply = send(self.request, deadline)
            self.size += headers_size(reply.headers) + len(reply.body)
            if reply.status not in REDIRECTS or reply.status in accept or "location" not in reply.headers:
                return reply
            self.request = self._redirected(reply, first, scrubber)
        raise Failure(Ending.REFUSED, f"was redirected more than {MAX_REDIRECTS} times. Check the URL.")

    def resolve(self, link: str) -> httpx.URL | None:
        """Returns the web address that a link in the latest reply stands for."""
        try:
            url = self.request.url.join(link)
            return url if is_web(url) else None
        except (httpx.InvalidURL, ValueError):
            return None

    def _redirected(self, reply: Reply, first: Request, scrubber: Scrubber) -> Request:
        request, url = self.request, self.resolve(reply.headers["location"])
        if request.method not in READS and reply.status in (301, 302, 303):
            # Browsers go on with a GET, which would pass off a write that never happened as done.
            if reply.status == 301 or (url and url.scheme != request.url.scheme and url.path == request.url.path):
                raise Failure(Ending.REFUSED, f"has moved ({reply.status}). Put the new address in the app.")
            self.acted = True
            headers = {name: value for name, value in request.headers.items() if name != "content-type"}
            request = replace(request, method="GET", headers=headers, body=b"")
        if url is None:
            raise Failure(Ending.REFUSED, "was redirected to something that is not a web address.")
        if origin(url) != origin(request.url):
            if request.body:
                raise Failure(
                    Ending.REFUSED,
                    "was redirected to another site, which may not be sent its body. Put that address in the app.",
                )
            request = replace(request, headers=PLAIN_HEADERS, client=None)
        same_host = url.raw_host == first.url.raw_host
        shown = first.shown + ("" if same_host else f" (redirected to {url.raw_host.decode()})")
        from_data = first.host_from_data or not same_host
        return replace(request, url=url, shown=scrubber.text(shown), host_from_data=from_data, is_counted=False)
