"""Answers every call at once, on the stack and with the settings of `treadle serve`. It prints its address as JSON."""

import json

import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from treadle.web.server import address_of, configure, listen


async def nothing(request):
    return Response(b"{}", media_type="application/json")


if __name__ == "__main__":
    listener = listen("127.0.0.1", 0)
    print(json.dumps({"url": address_of(listener)}), flush=True)
    site = Starlette(routes=[Route("/api/1.1/wf/{name}", nothing, methods=["POST"])])
    uvicorn.Server(configure(site)).run([listener])
