"""The image filters against SciPy's, and the command."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import offloom as ol
from examples.imaging import __main__ as command
from examples.imaging import filters, sorting
from tests import targets
from tests.comparison import assert_same

COLOURS = np.random.default_rng(3).integers(0, 256, (210, 150, 3), np.uint8)
COLOURS[40:150, 30:90] //= 8


def test_the_filters_are_what_they_are_called():
    image = filters.grey(COLOURS)
    wide, taps = image.astype(int), np.array([1, 4, 6, 4, 1])
    assert abs(image - COLOURS @ [0.299, 0.587, 0.114]).max() < 0.51
    total = ndimage.correlate(wide, np.outer(taps, taps), mode="nearest")
    assert (filters.blur(image) == (total + 128) // 256).all()
    slopes = sum(abs(ndimage.sobel(wide, axis, mode="nearest")) for axis in (0, 1))
    assert (filters.sobel(image) == np.minimum(slopes, 255)).all()
    assert_same(filters.median(image), ndimage.median_filter(image, 3, mode="nearest"))
    quartiles = np.percentile(filters.equalise(image), [0, 25, 50, 75, 100])
    assert abs(quartiles - [0, 64, 128, 191, 255]).max() < 4


@pytest.mark.parametrize("name", command.FILTERS)
def test_a_filter_can_be_shared_between_devices(name):
    with targets.running_on("opencl"):
        found = command.apply(name, COLOURS, ["cpu", "opencl"])
    assert_same(found, getattr(filters, name)(filters.grey(COLOURS)))


def test_the_pipeline_makes_one_pass():
    edges = ol.jit(filters.edges)
    for image in (np.tile(COLOURS, (4, 4, 1)), COLOURS[:1, :200].copy(), COLOURS[:2, :1].copy()):
        assert_same(edges(image), filters.edges(image))
    assert edges.explain(COLOURS).source.count("services->launch(") == 1


def test_devices_share_a_sort():
    keys = np.random.default_rng(0).normal(size=5000).round(1)
    keys[::50] = np.nan
    with targets.running_on("opencl"):
        np.testing.assert_array_equal(sorting.sort(keys, ["opencl", "cpu"]), np.sort(keys))


def test_the_command_writes_a_picture_or_says_why_not(tmp_path):
    def run(*arguments):
        words = [sys.executable, "-m", "examples.imaging", *arguments]
        options = {"cwd": tmp_path, "env": targets.child_environment(), "text": True}
        return subprocess.run(words, capture_output=True, **options)

    Image.fromarray(COLOURS).save(tmp_path / "é 1.png")
    assert run("blur", "é 1.png", "-o", "out.PNG").returncode == 0
    (tmp_path / "cut.png").write_bytes((tmp_path / "é 1.png").read_bytes()[:900])
    for source, output, message in [
        ("cut.png", "out.PNG", "cannot read cut.png"),
        ("out.PNG", "out.PNG", "it is the input"),
        ("é 1.png", "out.PNG/a.png", "cannot write"),
        ("é 1.png", "out.blp", "cannot write"),
    ]:
        refused = run("blur", source, "-o", output)
        assert refused.returncode == 2 and refused.stderr.count("\n") == 1
        assert message in refused.stderr
    assert_same(np.array(Image.open(tmp_path / "out.PNG")), filters.blur(filters.grey(COLOURS)))
