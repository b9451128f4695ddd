import pytest
from hosting import hosted, shown_bank


@pytest.fixture
def service():
    with hosted(shown_bank(), stop={"max_items": 6}, pretest={"per_session": 2}) as running:
        yield running
