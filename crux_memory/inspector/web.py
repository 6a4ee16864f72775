"""HTTP: who may ask, and how a page's values become a response."""

import contextlib
import functools
import logging
import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlencode

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from crux_memory import limits
from crux_memory.composer.memory import Memory
from crux_memory.errors import Conflict, CruxError, InvalidInput, NotFound, ReadOnly
from crux_memory.inspector import pages
from crux_memory.inspector.visit import Visit
from crux_memory.support import display
from crux_memory.support.async_bridge import in_thread

_FORM_BYTES = 4 * limits.CONTENT_BYTES  # percent-encoding triples a text's size
_STATUSES = ((NotFound, 404), (InvalidInput, 400), (Conflict, 409), (ReadOnly, 409))
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none';"
        " base-uri 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _same(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode(), secret.encode())


class _Site:
    """The token travels in each URL and not in a cookie, which every other local port would be sent too."""

    def __init__(self, memory: Memory, token: str, port: int) -> None:
        self._memory, self._token, self._form_token = memory, token, secrets.token_urlsafe(24)
        self._hosts = [name if port == 80 else f"{name}:{port}" for name in ("127.0.0.1", "localhost")]

    def _url(self, here: Mapping[str, str], page: str, **params: object) -> str:
        """A link that stays within the memory and namespace of `here`, unless `params` name others."""
        kept = {name: here[name] for name in ("memory", "namespace") if page != "home" and name in here}
        query = {name: value for name, value in (kept | params).items() if value not in (None, "")}
        return f"/{page if page != 'home' else ''}?{urlencode({**query, 'token': self._token})}"

    async def respond(self, request: Request) -> Response:
        if request.headers.get("host") not in self._hosts:
            return PlainTextResponse("The inspector answers only to 127.0.0.1 and localhost.", 403, _HEADERS)
        if not _same(request.query_params.get("token"), self._token):
            return PlainTextResponse(
                "Open the URL that `crux-memory inspect` printed: it has the token.", 403, _HEADERS
            )
        params, page = dict(request.query_params), request.path_params.get("page", "home")
        try:
            if request.method == "POST":
                return await self._act(request, page, params)
            if page not in pages.PAGES:
                raise NotFound("there is no such page")
            return await in_thread(lambda: self._page(page, params, pages.PAGES[page](Visit(self._memory, params))))
        except Exception as error:
            return await in_thread(self._error_page, params, error)

    def _error_page(self, params: Mapping[str, str], error: Exception, typed: str = "") -> Response:
        """It has the menu if the namespace can be read, and gives back the text of a form that was refused."""
        message = str(error)
        if not isinstance(error, CruxError):
            logging.getLogger("crux_memory").error("The inspector could not answer a request", exc_info=error)
            message = f"an unexpected {type(error).__name__} stopped this; the inspector's terminal has the details"
        values = {"error": message, "typed": typed}
        with contextlib.suppress(Exception):  # the namespace may be the very thing that is wrong
            values |= Visit(self._memory, params).frame()
        status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)
        return self._page("error", params, values, status)

    async def _act(self, request: Request, page: str, params: Mapping[str, str]) -> Response:
        if page not in pages.ACTIONS:
            return PlainTextResponse("This page takes no form.", 405, _HEADERS)
        if not 0 < int(request.headers.get("content-length", 0)) <= _FORM_BYTES:
            raise InvalidInput("the form is empty, or its text is past the limit of 1 MB")
        form, own = (
            dict(parse_qsl((await request.body()).decode(errors="replace"))),
            f"http://{request.headers['host']}",
        )
        if request.headers.get("origin", own) != own or not _same(form.get("form_token"), self._form_token):
            return PlainTextResponse("This form did not come from the inspector; reload the page.", 403, _HEADERS)
        try:
            target, more = await in_thread(lambda: pages.ACTIONS[page](Visit(self._memory, params), form))
        except Exception as error:
            return await in_thread(self._error_page, params, error, form.get("content", ""))
        return RedirectResponse(self._url(params, target, **more), 303, _HEADERS)

    def _page(self, page: str, params: Mapping[str, str], values: Mapping[str, Any], status: int = 200) -> Response:
        link = functools.partial(self._url, params, "entry", block=params.get("block"))
        shared = {
            "link": link,
            "page": page,
            "params": params,
            "url": functools.partial(self._url, params),
            "form_token": self._form_token,
        }
        template = display.environment().get_template(values.get("template", f"{page}.html"))
        return HTMLResponse(template.render(**shared, **values), status, _HEADERS)


def make_app(memory: Memory, token: str, port: int) -> Starlette:
    respond = _Site(memory, token, port).respond
    return Starlette(routes=[Route("/", respond), Route("/{page:path}", respond, methods=["GET", "POST"])])
