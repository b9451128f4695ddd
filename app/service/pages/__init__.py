"""The test page and the dashboard: files that hold no data, and fetch it with the visitor's token."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from pathlib import Path, PurePath
from string import Template
from urllib.parse import quote

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from tempocat.service.errors import PRIVATE
from tempocat.service.pages.words import read_words as read_words

_TYPES = {".css": "text/css", ".js": "text/javascript"}
_HEADERS = PRIVATE | {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'",
    "referrer-policy": "no-referrer",
}


@dataclass(frozen=True)
class Materials:
    """What the test page needs besides the bank."""

    words: Mapping[str, str] = field(default_factory=read_words)
    pictures: Path | None = None
    """The folder of the files that items name."""


def pages_router(words: Mapping[str, str]) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for file in files(__name__).iterdir():
        if media_type := _TYPES.get(PurePath(file.name).suffix):
            _add(router, f"/pages/{file.name}", file.read_bytes(), media_type)
    dashboard = (files(__name__) / "dashboard.html").read_bytes()
    for name, content in (("test", _test_page(words)), ("dashboard", dashboard)):
        _add(router, f"/{name}", content, "text/html")
        _add_redirects(router, name)
    return router


def front_router(words: Mapping[str, str]) -> APIRouter:
    """A router for `/` on `tempocat serve`, which says how to reach the two pages. A host's app keeps its own root."""
    router = APIRouter(include_in_schema=False)
    _add(router, "/", _test_page(words), "text/html")
    return router


def _test_page(words: Mapping[str, str]) -> bytes:
    """The test page's HTML. Each `$name` in the file becomes that word, and `$words` all of them, for the script."""
    texts = {**words, "words": json.dumps(dict(words))}
    template = Template((files(__name__) / "test.html").read_text("utf-8"))
    return template.substitute({key: escape(text) for key, text in texts.items()}).encode()


def _add(router: APIRouter, path: str, content: bytes, media_type: str) -> None:
    @router.get(path)
    async def page() -> Response:
        return Response(content, headers=_HEADERS, media_type=media_type)


def _add_redirects(router: APIRouter, name: str) -> None:
    """Redirect the forms that people and mail programs make of a page's address.

    The redirects are relative, so they hold behind any proxy.
    """

    @router.get(f"/{name}/")
    async def slashed() -> Response:
        return RedirectResponse(f"../{name}", headers=_HEADERS)  # a browser carries the fragment over

    @router.get(f"/{name}#{{token}}")
    async def escaped(token: str) -> Response:
        return RedirectResponse(f"{name}#{quote(token)}", headers=_HEADERS)
