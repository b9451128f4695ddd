"""Writing a report's text to a file."""

from pathlib import Path

from tempocat.errors.paths import check_replaceable


def write_text(out: str | Path, text: str, private: bool = False) -> None:
    """Write the file, and any folders that lead to it. Only its owner can read a `private` one."""
    path = Path(out)
    check_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if private and (path.is_file() or not path.exists()):
        path.touch(0o600)
        path.chmod(0o600)
    path.write_text(text, encoding="utf-8")
