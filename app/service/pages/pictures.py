"""The pictures that items name. They travel inside their question, so no address gives one away or delays it."""

from base64 import b64encode
from pathlib import Path

_TYPES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp", ".svg": "svg+xml"}
_MOST_BYTES = 2**20  # for one question, whose clock runs while they travel


def picture_error(folder: Path | None, names: list[str]) -> str | None:
    """Why one question cannot show these pictures, or None if it can."""
    size = 0
    for name in names:
        if folder is None:
            return f"it has the picture {name!r}, and no folder of pictures was given"
        if Path(name).suffix.lower() not in _TYPES:
            return f"its picture {name!r} must end in one of {', '.join(_TYPES)}"
        if Path(name).is_absolute() or ".." in Path(name).parts:
            return f"its picture {name!r} lies outside {folder}"
        try:
            size += (folder / name).stat().st_size
        except (OSError, ValueError):
            return f"its picture {name!r} is not in {folder}"
    return f"its pictures take {size:,} bytes, and the limit is {_MOST_BYTES:,}" if size > _MOST_BYTES else None


def data_url(folder: Path | None, name: str) -> str:
    """A picture as a `data:` URL. It must have passed `picture_error`."""
    assert folder is not None
    return f"data:image/{_TYPES[Path(name).suffix.lower()]};base64,{b64encode((folder / name).read_bytes()).decode()}"
