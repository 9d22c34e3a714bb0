import pytest

from tests.comparison import Agreement


@pytest.fixture
def natively():
    """Like `agrees`, on the CPU alone. It is for sizes that the IR interpreter is too slow for."""
    return Agreement("cpu")
