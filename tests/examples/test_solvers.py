"""The solvers as programs, and on every device and number of ranks."""

import meshio
import numpy as np
import pytest

import offloom as ol
from examples.acoustic_dg import mesh as simplices
from examples.files import Refused
from tests import targets
from tests.examples import solutions
from tests.sharing.launching import on_ranks


@pytest.fixture(scope="module")
def expected():
    return solutions.results()


def assert_same(found, expected):
    for name, values in expected.items():
        size = abs(values).max()
        assert 0 < size < 100
        np.testing.assert_allclose(found[name], values, rtol=0, atol=1e-10 * size, err_msg=name)


def test_opencl_and_any_number_of_ranks_give_the_same_results(expected, tmp_path):
    with targets.running_on("opencl") as name, ol.use(name):
        assert_same(solutions.results(), expected)
    for count in (1, 2, 4):
        on_ranks(count, "-m", "tests.examples.solutions", path := tmp_path / f"{count}.npz")
        assert_same(np.load(path), expected)


@pytest.mark.parametrize(
    ("name", "options", "suffix", "field"),
    [
        ("wave_fd", "--shape 40 30", ".vtk", "pressure"),
        ("flow_sem", "--case cavity --elements 2 2 1 --degree 3 --time 0.3", ".vtu", "velocity"),
        ("acoustic_dg", "--dims 3 --cells 3 --degree 2 --medium tti", ".vtu", "pressure"),
    ],
)
def test_each_writes_a_picture_and_a_file_for_paraview(tmp_path, name, options, suffix, field):
    command = (
        "-m",
        f"examples.{name}",
        "--device",
        "cpu",
        "-o",
        tmp_path / "a b.1",
        *options.split(),
    )
    assert "step " in on_ranks(2, *command).stderr
    assert (tmp_path / "a b.1.png").read_bytes().startswith(b"\x89PNG")
    assert 0 < abs(meshio.read(tmp_path / f"a b.1{suffix}").point_data[field]).max() < 10
    refused = on_ranks(None, *command, "--dt", 9, check=False)
    assert refused.returncode == 2 and "the time step 9 is unstable" in refused.stderr
    assert "Traceback" not in refused.stderr


def test_an_inverted_hexahedron_is_refused():
    with pytest.raises(Refused, match=r"element \d+ is inside out"):
        solutions.Mesh((2, 2, 2), 3, [(0, 1)] * 3, [False] * 3, deformation=3)


SQUARE = [(0, 0), (1, 0), (0, 1), (1, 1)]


@pytest.mark.parametrize(
    ("more", "cells", "words"),
    [
        ([], [(0, 1, 2), (1, 2, 4)], "element 1 names a vertex"),
        ([(2, 0)], [(0, 1, 2), (0, 1, 4)], "element 1 is flat"),
        ([(np.nan, 0)], [(0, 1, 2), (1, 2, 4)], "element 1 has a coordinate"),
        ([(0.2, 0.2)], [(0, 1, 2), (1, 2, 4)], "overlaps"),
        ([(2, 2)], [(0, 1, 2), (1, 2, 3), (1, 2, 4)], "three elements"),
        ([(0.5, 0.5)], [(0, 1, 2), (1, 3, 4), (2, 3, 4)], "without sharing a face"),
        ([(1, 0)], [(0, 1, 2), (2, 3, 4)], "without sharing a face"),
    ],
)
def test_a_broken_mesh_is_named(more, cells, words):
    with pytest.raises(Refused, match=words):
        simplices.Mesh(np.array(SQUARE + more, float), np.array(cells))


def test_meshes_are_read_through_meshio(tmp_path):
    points, path = np.insert(np.array(SQUARE, float), 1, 7, axis=1), tmp_path / "mesh.vtu"
    cells = [("line", [(0, 1)]), ("triangle", [(0, 1, 2), (1, 2, 3)])]
    meshio.Mesh(points, cells, cell_data={"speed": [[0], [1, 2]]}).write(path)
    mesh, data = simplices.read(path)
    assert mesh.volumes.tolist() == [0.5, 0.5] and data["speed"].tolist() == [1, 2]
    meshio.Mesh(points, {"quad": [(0, 1, 3, 2)]}).write(path)
    with pytest.raises(Refused, match="has quad cells"):
        simplices.read(path)
    path.write_text("nothing")
    with pytest.raises(Refused, match="cannot read the mesh"):
        simplices.read(path)
