import pytest


@pytest.fixture
def saved(tmp_path):
    """Writes lines to a CSV file, and gives its path."""

    def save(*lines):
        (tmp_path / "file.csv").write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / "file.csv"

    return save
