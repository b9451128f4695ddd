"""The test page and the dashboard: files that hold no data, and fetch it with the visitor's token."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, Response

from tempocat.service.refusals import PRIVATE

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = PRIVATE | {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'",
    "referrer-policy": "no-referrer",
}


def pages_router() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for file in files(__name__).iterdir():
        if (name := PurePath(file.name)).suffix in _TYPES:
            path = f"/{name.stem}" if name.suffix == ".html" else f"/pages/{name}"
            _add(router, path, file.read_bytes(), _TYPES[name.suffix])
    return router


def _add(router: APIRouter, path: str, content: bytes, media_type: str) -> None:
    @router.get(path)
    async def page() -> Response:
        return Response(content, headers=_HEADERS, media_type=media_type)
