"""Unchanged functions on distributed arrays."""

import numpy as np
import pytest

import offloom as ol
from tests.sharing import programs
from tests.sharing.programs import DISTRIBUTABLE, REFUSED, grid
from tests.sharing.ranks import Ranks, Whole

ON_DEVICES = ["heat", "life", "into_whole_arrays", "sources_and_receivers"]


@pytest.mark.parametrize("name", DISTRIBUTABLE)
def test_any_split_gives_the_undecorated_result(name):
    function, make, rtol = DISTRIBUTABLE[name]
    for weights in ((1, 1, 1), (1,), (1, 40, 2, 1, 9)):
        ranks = Ranks(function, weights)
        for n in (200, 7):
            ranks.agree(*make(n), rtol=rtol)


@pytest.mark.parametrize("name", ON_DEVICES)
def test_on_devices(accelerator, name):
    function, make, rtol = DISTRIBUTABLE[name]
    Ranks(function, device=accelerator).agree(*make(200), rtol=rtol)


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_distributed_names_its_line(name):
    function, make, words = REFUSED[name]
    for error, _ in Ranks(function, (1, 1))(*make(100)):
        assert isinstance(error, ol.CompileError)
        assert words in str(error) and "programs.py:" in str(error)
        assert len(str(error).splitlines()) <= 10


def test_an_error_in_one_ranks_rows_is_raised_by_all(device):
    k = np.arange(30) % 9
    k[17] = 9
    ranks = Ranks(programs.into_whole_arrays, device=device)
    for error, _ in ranks(k.astype(np.int32), Whole(np.arange(9)), Whole(np.zeros(30))):
        assert isinstance(error, IndexError) and "index 9" in str(error)
        assert "programs.py:" in f"{error} {getattr(error, '__notes__', '')}"


def test_explain_gives_the_halos_and_how_they_travel():
    def step(u, v):
        v[2:-1] = u[3:] - u[:-3]

    text = str(Ranks(step).explain(grid(50, 9), grid(50, 9)))
    assert "reads rows -2 to +1 of 'u'; halos arrive while the interior is computed" in text
    text = str(Ranks(programs.heat).explain(grid(500, 500), 100))
    assert "one exchange of halos serves several steps" in text and "tiled:" in text
