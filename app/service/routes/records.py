"""The endpoints that mend scores and copy or erase records. None takes a path: files are sent, never named."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal, TypeVar
from zipfile import ZIP_DEFLATED, ZipFile

from fastapi import APIRouter, Query
from fastapi.responses import FileResponse, HTMLResponse
from pydantic import BaseModel, Field
from starlette.background import BackgroundTask

from tempocat.engine.live.asynchronous import AsyncSessionManager
from tempocat.engine.live.manager import SessionManager
from tempocat.engine.operations import Change, Operations
from tempocat.engine.session.review import ReviewedSession
from tempocat.service.auth import authorised_router
from tempocat.service.bodies import LARGE_BODY
from tempocat.service.errors import PRIVATE
from tempocat.service.schemas import ItemId, Many, Message, Text
from tempocat.service.tokens import Role, TokenVerifier

_Outcome = TypeVar("_Outcome")
_MEDIA = {".csv": "text/csv", ".parquet": "application/vnd.apache.parquet", ".zip": "application/zip"}
_EXPORTS = {
    "responses": Operations.export_responses,
    "results": Operations.export_results,
    "bank": Operations.export_bank,
}
_FILE = {"content": {media: {} for media in _MEDIA.values()}, "description": "The file."}


class Correction(Message):
    item: ItemId
    reason: Text | None = Field(None, description="Kept with each new score.")


class Removal(Correction):
    force: bool = Field(False, description="Even if too few items would be left.")


class Rekeying(Correction):
    key: Text | Annotated[Many[Text], Field(min_length=1)] = Field(description="The right choice, or several.")
    force: bool = Field(False, description="Even if nobody chose the key, or too few items would be left.")


class Rescoring(Message):
    sessions: Many[Text] | None = Field(None, description="Left out: the provisional ones, or everyone's.")
    everyone: bool = False
    reason: Text | None = None


class Archiving(Message):
    older_than: float = Field(0.0, ge=0, description="Seconds since a session finished.")


class Erasure(Message):
    person: Text


class Count(BaseModel):
    sessions: int


def correction_router(exam: AsyncSessionManager, verifier: TokenVerifier) -> APIRouter:
    router = authorised_router(verifier, Role.ADMIN, limit=LARGE_BODY, tag="corrections")

    @router.get("/bank/touched")
    async def touched(item: Annotated[ItemId, Query()]) -> list[str]:
        """The sessions that were served an item."""
        return await _operate(exam, Operations.touched, item=item)

    @router.post("/bank/rekey")
    async def rekey(asked: Rekeying) -> list[Change]:
        """Withdraw an item, mark its answers again by their `choice`, and rescore. Earlier scores stay on record."""
        return await _operate(exam, Operations.rekey, **asked.model_dump(exclude_none=True))

    @router.post("/bank/reverse")
    async def reverse(asked: Removal) -> list[Change]:
        """Withdraw an item of two options that was keyed the wrong way round, swap right with wrong, and rescore."""
        return await _operate(exam, Operations.reverse, **asked.model_dump(exclude_none=True))

    @router.post("/bank/drop")
    async def drop(asked: Removal) -> list[Change]:
        """Withdraw an item, and score its sessions without it."""
        return await _operate(exam, Operations.drop, **asked.model_dump(exclude_none=True))

    @router.post("/bank/undo")
    async def undo(asked: Correction) -> list[Change]:
        """Count a corrected item's answers as they were sent. It stays withdrawn."""
        return await _operate(exam, Operations.undo, **asked.model_dump(exclude_none=True))

    @router.post("/rescore")
    async def rescore(asked: Rescoring) -> list[Change]:
        """Score finished sessions under the bank as it stands."""
        return await _operate(exam, Operations.rescore, **asked.model_dump(exclude_none=True))

    return router


def records_router(exam: AsyncSessionManager, verifier: TokenVerifier) -> APIRouter:
    router = authorised_router(verifier, Role.ADMIN, tag="records")

    @router.get("/export/{table}", response_class=FileResponse, responses={200: _FILE})
    async def export(
        table: Literal["responses", "results", "bank"], format: Literal["csv", "parquet"] = "csv"
    ) -> FileResponse:
        """One row for each response, session or item."""
        return await exam.run(_download, f"{table}.{format}", _EXPORTS[table])

    @router.get("/report", response_class=HTMLResponse)
    async def board_report() -> HTMLResponse:
        """The board's report on every closed session, as one page."""
        return await exam.run(report_page)

    @router.get("/review")
    async def review(top: Annotated[int, Query(ge=1, le=10_000)] = 100) -> list[ReviewedSession]:
        """The finished sessions that most deserve a look, with reasons. It reads the whole log."""
        return (await _operate(exam, Operations.review))[:top]

    @router.get("/backup", response_class=FileResponse, responses={200: _FILE})
    async def backup() -> FileResponse:
        """A zip file of the backup and any archive. Unpacked, it is what `tempocat store restore` takes."""
        return await exam.run(_download, "backup.zip", _zip_backup)

    @router.post("/archive")
    async def archive(asked: Archiving) -> Count:
        """Move finished sessions to the test's archive, which `tempocat store archive` must have named once."""
        return Count(sessions=await _operate(exam, Operations.archive, older_than=asked.older_than))

    @router.post("/erase")
    async def erase(asked: Erasure) -> Count:
        """Remove every attempt of an examinee from the store and its archive."""
        return Count(sessions=await _operate(exam, Operations.erase, person=asked.person))

    return router


async def _operate(exam: AsyncSessionManager, operation: Callable[..., _Outcome], **arguments: object) -> _Outcome:
    return await exam.run(lambda manager: operation(Operations(manager), **arguments))


def report_page(manager: SessionManager, session: str | None = None) -> HTMLResponse:
    """The board's report, or one session's."""
    from tempocat.engine.reports.sources import report_html  # matplotlib is slow to import

    return HTMLResponse(report_html(manager, session), headers=PRIVATE)


def _download(manager: SessionManager, name: str, write: Callable[[Operations, Path], object]) -> FileResponse:
    """Write a file and send it. It is whole before its first byte is sent, so a failure never gives a short file."""
    folder = TemporaryDirectory(prefix="tempocat-")  # removed once it is sent, or else when it is collected
    write(Operations(manager), path := Path(folder.name, name))
    return FileResponse(path, media_type=_MEDIA[path.suffix], filename=name, background=BackgroundTask(folder.cleanup))


def _zip_backup(operations: Operations, path: Path) -> None:
    operations.backup(path.with_suffix(".sqlite"))
    files = sorted(path.parent.iterdir())
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as bundle:
        for file in files:
            bundle.write(file, file.name)
