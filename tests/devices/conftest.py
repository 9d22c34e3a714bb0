import pytest

from tests import targets
from tests.comparison import Agreement


@pytest.fixture
def agrees(accelerator):
    """Compiles as for a large GPU, so that every device runs the same kinds of kernel."""
    with targets.compiling(**targets.H100):
        yield Agreement(accelerator)
