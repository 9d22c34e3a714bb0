"""The terrain example, against plain references and planted landforms."""

import heapq
import itertools

import meshio
import numpy as np
import pytest
import rasterio
from matplotlib import cbook, image, tri
from rasterio import Affine
from scipy import ndimage

import offloom as ol
from examples.terrain import dihedral, flow, peucker
from examples.terrain.__main__ import main
from examples.terrain.flooding import fill
from examples.terrain.grid import DOWN, RIGHT, Terrain
from examples.terrain.reading import read
from examples.terrain.terraces import terraces
from examples.terrain.triangulation import triangulate
from tests import targets

ASCII = (
    "ncols 3\nnrows 2\nxllcorner 10\nyllcorner 20\ncellsize 2\nNODATA_value -1\n3 2 0.1\n4 -1 5\n"
)


def jacksboro():
    return cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"].astype(float)


def rough(shape, gaps=0.01):
    rng = np.random.default_rng(1)
    return np.where(rng.random(shape) < gaps, np.nan, rng.normal(size=shape))


def borders(z):
    return ~np.isnan(z) & ~ndimage.binary_erosion(~np.isnan(z), np.ones((3, 3)))


def priority_flood(z):
    level = np.pad(z, 1, constant_values=np.nan)
    done = np.isnan(level) | borders(level)
    heap = sorted((level[i, j], i, j) for i, j in np.argwhere(borders(level)).tolist())
    while heap:
        water, i, j = heapq.heappop(heap)
        for cell in itertools.product((i - 1, i, i + 1), (j - 1, j, j + 1)):
            if not done[cell]:
                done[cell], level[cell] = True, max(level[cell], water)
                heapq.heappush(heap, (level[cell], *cell))
    return level[1:-1, 1:-1]


def command(*arguments):
    main([str(argument) for argument in arguments])


MODELS = {
    "real": lambda: jacksboro()[:200, :260],
    "floats": lambda: rough((65, 50)),
    "ties": lambda: rough((49, 67)).round(),
    "crowded buckets": lambda: 1 + 1e-13 * rough((40, 40), 0) + 1e6 * (rough((40, 40)) > 2),
    "plain": lambda: np.zeros((20, 35)),
    "islands": lambda: rough((40, 40), 0.3),
    "row": lambda: rough((1, 9), 0),
    "column": lambda: rough((9, 1), 0),
    "pit": lambda: np.pad([[0.0]], 1, constant_values=1),
}


@pytest.mark.parametrize("name", MODELS)
def test_filling_is_exact_and_all_water_leaves_at_a_border(name):
    z = MODELS[name]()
    expected = priority_flood(z)
    for tile in (1, 7, 16, 128):
        np.testing.assert_array_equal(fill(z, tile), expected)

    terrain = Terrain.of(expected, np.linspace(2, 3, len(z)), 5.0)
    ways = flow.directions(terrain)
    areas = flow.accumulate(terrain, ways)
    outlets = (ways == flow.END) & ~np.isnan(z)
    assert borders(z)[outlets].all()
    assert areas[outlets].sum() == pytest.approx(terrain.area, rel=1e-11)
    i, j = np.nonzero(ways != flow.END)
    below = i + DOWN[ways[i, j]], j + RIGHT[ways[i, j]]
    assert (expected[below] <= expected[i, j]).all()
    balance = 0 * z + (terrain.dx * terrain.dy)[:, None]
    np.add.at(balance, below, areas[i, j])
    np.testing.assert_allclose(areas, balance, rtol=1e-11)


def test_the_steepest_way_depends_on_the_shape_of_the_cells():
    z = np.array([[9, 9, 9], [9, 5, 3], [9, 4, 9]])
    assert RIGHT[flow.directions(Terrain.of(z))[1, 1]] == 1
    assert DOWN[flow.directions(Terrain.of(z, dx=3.0))[1, 1]] == 1


@pytest.mark.parametrize("method", ["peucker", "callaghan", "rwflood", "dihedral"])
def test_planted_valleys_are_recovered(method, tmp_path):
    i, j = np.indices((90, 100))
    distance = np.minimum(abs(j - 21), abs(j - 70))
    np.save(tmp_path / "in.npy", 0.5 * distance - 0.05 * i)
    options = "--method", method, "--mask", "--river-area", 100
    command(tmp_path / "in.npy", *options, "-o", tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy")[5:-1], distance[5:-1] == 0)


def test_a_fold_is_a_valley_from_its_dihedral_angle():
    z = np.tan(np.radians(15)) * abs(np.indices((9, 9))[1] - 4.0) * 2
    terrain, triangles = Terrain.of(z, dx=2.0), triangulate(z, 1e-9)
    assert dihedral.valleys(terrain, triangles, 29)[:, 4].all()
    assert not dihedral.valleys(terrain, triangles, 31).any()
    assert not dihedral.valleys(Terrain.of(-z), triangles, 1).any()


def test_planted_terraces_are_recovered():
    i, j = np.indices((80, 121))
    across = abs(j - 60)
    z = np.interp(across, [0, 8, 11, 25, 28, 42, 60], [0, 1, 10, 12, 25, 27, 90]) - 0.02 * i
    terrain = Terrain.of(z, 10.0, 10.0)
    lower, upper = (across > 11) & (across < 25), (across > 28) & (across < 42)
    for rise, treads in (((2, 50), lower | upper), ((2, 20), lower)):
        np.testing.assert_array_equal(terraces(terrain, 1e4, 3, rise, 20)[1:-1], treads[1:-1])
    assert not terraces(terrain, 1e4, 3, (2, 50), 2000).any()


@pytest.mark.parametrize(("error", "hole"), [(0, False), (12, False), (40, True)])
def test_the_mesh_has_no_cracks_and_keeps_within_the_error(error, hole, tmp_path):
    z = jacksboro()[:70, :101]
    if hole:
        z[30:36, 40:52] = np.nan
    np.save(tmp_path / "in.npy", z)
    command(tmp_path / "in.npy", "--method", "mesh", "--error", error, "-o", tmp_path / "out.vtu")
    mesh = meshio.read(tmp_path / "out.vtu")
    (x, y, heights), triangles = mesh.points.T, mesh.cells_dict["triangle"]
    surface = tri.Triangulation(x, y, triangles)
    i, j = np.indices(z.shape)
    found = tri.LinearTriInterpolator(surface, heights)(j + 0.5, len(z) - i - 0.5).filled(np.nan)
    np.testing.assert_allclose(found, z, rtol=0, atol=error + 1e-9)
    assert len(triangles) < 2 * z.size / (1 + error / 8)
    lone = triangles[surface.neighbors < 0]
    assert borders(z)[(len(z) - y[lone]).astype(int), x[lone].astype(int)].all()


def test_opencl_gives_the_same_bits():
    def results():
        z = rough((40, 45), 0.003).round(1)
        terrain = Terrain.of(fill(z, 8), np.linspace(2, 3, len(z)))
        ways, triangles = flow.directions(terrain), triangulate(z, 1.0)
        masks = peucker.valleys(z), dihedral.valleys(Terrain.of(z), triangles, 20)
        return terrain.heights, ways, flow.accumulate(terrain, ways), triangles, *masks

    expected = results()
    with targets.running_on("opencl") as name, ol.use(name):
        for found, wanted in zip(results(), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("suffix", [".TIF", ".asc"])
def test_degrees_become_metres_and_the_georeference_is_kept(suffix, tmp_path):
    z, transform = np.array([[3, -9], [1, 2]], np.int16), Affine(0.002, 0, 7, 0, -0.001, 60.001)
    source, out = tmp_path / "in.tif", tmp_path / f"a b{suffix}"
    with rasterio.open(source, "w", "GTiff", 2, 2, 1, "EPSG:4326", transform, z.dtype, -9) as file:
        file.write(z, 1)
    command(source, "-o", out)
    areas, place = read(out)
    assert place.transform.almost_equals(transform, 1e-9) and place.crs.is_geographic
    # At 60 degrees north, a degree is 55.80 km from west to east and 111.41 km to the north.
    expected = np.array([[1, np.nan], [3, 1]]) * 111.60 * 111.41
    np.testing.assert_allclose(areas.heights, expected, rtol=1e-4)


def test_an_ascii_grid_from_windows_is_read_and_drawn(tmp_path):
    (source := tmp_path / "a b.ASC").write_text(ASCII, newline="\r\n")
    np.testing.assert_array_equal(read(source)[0].heights, [[3, 2, 0.1], [4, np.nan, 5]])
    command(source, "--river-area", 20, "-o", tmp_path / "out.PNG")
    red, _, blue, alpha = image.imread(tmp_path / "out.PNG").transpose(2, 0, 1)
    assert np.argwhere(blue > red).tolist() == [[0, 2]]
    assert np.argwhere(alpha == 0).tolist() == [[1, 1]]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff\n" + ASCII.upper().replace("\n", "\n\n\t"),
        ASCII.replace("xllcorner 10", "xllcenter 11").replace("0.1\n4 -1", "0,1 4\nNA"),
        ASCII.replace("-1\n", "-3.4028234663852886e+38\n").replace("-1", "-3.402823e38"),
    ],
)
def test_each_spelling_gives_the_same_grid(text, tmp_path):
    (source := tmp_path / "dem.asc").write_text(text, "utf-8")
    (tmp_path / "dem.prj").write_text("Projection UTM\nZone 10\nDatum NAD83\nParameters\n")
    terrain, place = read(source)
    np.testing.assert_array_equal(terrain.heights, [[3, 2, 0.1], [4, np.nan, 5]])
    assert place.transform == Affine(2, 0, 10, 0, -2, 24) and place.crs.to_epsg() == 26910


def test_north_is_up_and_tiny_cells_keep_their_shape(tmp_path):
    z, place = np.array([[3, 2, 0.1], [4, 7, 5]]), Affine(1e-6, 0, 0, 0, 1.05e-6, 0)
    with rasterio.open(tmp_path / "in.tif", "w", "GTiff", 3, 2, 1, None, place, z.dtype) as file:
        file.write(z, 1)
    command(tmp_path / "in.tif", "--method", "filled", "-o", tmp_path / "in.asc")
    with rasterio.open(tmp_path / "in.asc") as file:
        assert file.res == (1e-6, 1.05e-6) and file.read(1)[0].tolist() == [4, 7, 5]
    for name in "tif", "asc":
        command(tmp_path / f"in.{name}", "-o", tmp_path / f"{name}.png")
    assert (tmp_path / "tif.png").read_bytes() == (tmp_path / "asc.png").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.npy", "there is no file absent.npy"),
        ("cut.npy", "cannot read cut.npy"),
        ("cut.asc", "cannot read cut.asc"),
        ("word.asc", "line 8: could not convert string to float: 'abc'"),
        ("long.asc", "7 heights for 2 x 3 cells"),
        ("key.asc", "line 6"),
        ("header.npy", "cannot read header.npy"),
        ("marked.npy", "give --nodata=-3.4e+38"),
        ("row.npy -o ./row.npy", "it is the input"),
        ("text.tif", "cannot read text.tif"),
        ("cube.npy", "not a 2-D grid"),
        ("empty.npy", "no cell with data"),
        ("row.npy --nodata 1", "no cell with data"),
        ("row.xyz", "its extension"),
        ("row.npy -o out.xyz", "cannot write out.xyz"),
        ("row.npy -o absent/out.npy", "cannot write absent/out.npy"),
        ("row.npy --method mesh -o out.vtu", "no triangle"),
        ("row.npy --device abacus", "abacus"),
        ("row.npy --error -1", "--error"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(
    arguments, message, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    for name, z in ("row", np.ones((1, 5))), ("cube", np.ones((2, 2, 2))), ("empty", [[np.nan]]):
        np.save(name, z)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "row.npy").read_bytes()[:-3])
    (tmp_path / "header.npy").write_bytes((tmp_path / "row.npy").read_bytes().replace(b"}", b" "))
    np.save("marked", [[1, -3.4e38]])
    for name, text in {
        "cut.asc": ASCII[:-5],
        "word.asc": ASCII.replace("4", "abc"),
        "long.asc": ASCII + "6",
        "key.asc": ASCII.replace("_value", ""),
        "text.tif": ASCII,
        "out.npy": "old",
    }.items():
        (tmp_path / name).write_text(text)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(SystemExit) as stop:
        command("-o", "out.npy", *arguments.split())
    (line,) = capfd.readouterr().err.splitlines()
    assert stop.value.code == 2 and message in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
