"""Whatever each side does to sections of arrays, each sees the other's work, and little moves."""

import numpy as np
import pytest

import offloom as ol
from offloom.support import boundary as b
from tests import targets
from tests.runtime.kernels import SPAN, returning

HOST, DEVICE = 0, 1
READ, WRITE, UPDATE = 1, 2, 3

KERNEL = (
    "ARRAY(a), ARRAY(sum), int64 mode, int64 value, int64 n0, int64 n1, int64 n2,"
    "int64 s0, int64 s1, int64 s2",
    """for (int64 n = 0; n < n0 * n1 * n2; n++) {
        int64 at = n / n2 / n1 * s0 + n / n2 % n1 * s1 + n % n2 * s2;
        if (mode & 1) AT(sum, 0) += AT(a, at);
        if (mode & 2) AT(a, at) = value + (mode & 1 ? AT(a, at) : 0);
    }""",
)
INTERPRETER = """
    enum { A = 0, B = 8, SCRIPT = 16, ROW = 12 };
    ol_value arrays[3][8], sum[4];
    for (int n = 0; n < 8; n++)
        arrays[0][n] = arrays[2][n] = in[A + n], arrays[1][n] = in[B + n];
    ol_value *zeros = arrays[2];
    zeros[7].i = 1, zeros[6].i = zeros[4].i, zeros[5].i = zeros[3].i * zeros[4].i;
    ol_index bytes = 8 * zeros[2].i * zeros[5].i, seen = 0;
    ol_buffer *buffer = zeros[0].p = SERVE(allocate, bytes, 1);
    zeros[1].p = buffer->data;
    DEVICE(fresh, buffer, bytes, OL_ZEROS);
    DEVICE(fresh, vector(context, sum, 1), 8, OL_NUMBERS);
    USE(sum, HOST, OL_WRITE);

    const ol_index *step = in[SCRIPT + 1].p;
    for (ol_index number = 1; number <= in[SCRIPT + 2].i; number++, step += ROW) {
        ol_value part[8];
        ol_axis axes[3];
        for (int n = 0; n < 8; n++) part[n] = arrays[step[0]][n];
        ol_index side = step[1], mode = step[2], *data = part[1].p;
        for (int n = 0; n < 3; n++) {
            const ol_index *slice = step + 3 + 3 * n;
            data += slice[0] * part[5 + n].i;
            part[2 + n].i = slice[1], part[5 + n].i *= slice[2];
            axes[n] = (ol_axis){-1, slice[1], slice[1], part[5 + n].i};
        }
        part[1].p = data;
        DEVICE(use, part[0].p, data, 8, 3, axes, side, mode);
        if (side == OL_DEVICE) {
            USE(sum, DEVICE, OL_READ | OL_WRITE);
            ENQUEUE(0, 1, ARRAY(part), ARRAY(sum), NUMBER(mode), NUMBER(number),
                    NUMBER(part[2].i), NUMBER(part[3].i), NUMBER(part[4].i),
                    NUMBER(part[5].i), NUMBER(part[6].i), NUMBER(part[7].i));
            continue;
        }
        for (ol_index i = 0; i < part[2].i; i++)
            for (ol_index j = 0; j < part[3].i; j++)
                for (ol_index k = 0; k < part[4].i; k++) {
                    ol_index *at = data + i * part[5].i + j * part[6].i + k * part[7].i;
                    if (mode & OL_READ) seen += *at;
                    if (mode & OL_WRITE) *at = number + (mode & OL_READ ? *at : 0);
                }
    }
    USE(sum, HOST, OL_READ);
    out[0].i = seen + *(ol_index *)sum[1].p;
    for (int n = 0; n < 8; n++) out[1 + n] = zeros[n];
"""
SUM = b.Number(b.NumberKind("int64", True))


@pytest.fixture
def play(stand_in, accelerator):
    """`play(a, b, *steps)` does steps (array, side, mode, index) on a, b and new zeros like a.

    It gives the sum of all that was read, and the third array.
    """

    def outcome(arguments, _):
        resident = isinstance(arguments[0], ol.Array)
        return returning(b.Tuple((SUM, b.Array("int64", 3, resident=resident))))

    def interpreter(a, b, script): ...

    function = stand_in.jit(interpreter, INTERPRETER, outcome, kernels=[KERNEL], device=accelerator)

    def run(first, second, *steps):
        script = np.zeros((len(steps), 12), np.int64)
        for row, (array, side, mode, index) in zip(script, steps, strict=True):
            shape = (first, second, first)[array].shape
            ranges = [range(n)[part] for n, part in zip(shape, index, strict=True)]
            row[:] = [array, side, mode, *(x for r in ranges for x in (r.start, len(r), r.step))]
        return function(first, second, script)

    return run


def expected_of(first, second, *steps):
    arrays, seen = (first, second, np.zeros(first.shape, np.int64)), 0
    for number, (array, _, mode, index) in enumerate(steps, 1):
        part = arrays[array][index]
        seen += part.sum() * (mode & READ)
        if mode & WRITE:
            part[...] = number + part * (mode & READ)
    return seen, arrays[2]


def random_steps(rng):
    def random_slice():
        start, stop = sorted(rng.integers(0, 9, 2).tolist())
        choices = [slice(None), slice(1, -1), slice(start, stop + 1), slice(start, None, -1)]
        return rng.choice([*choices, slice(None), slice(start, None, 2)])

    return [
        (*map(int, rng.integers([0, 0, 1], [3, 2, 4])), tuple(random_slice() for _ in range(3)))
        for _ in range(rng.integers(1, 12))
    ]


S = np.s_
LAYOUTS = {
    "apart": (S[:4], S[4:]),
    "overlapping": (S[:6], S[2:]),
    "interleaved": (S[:, :, ::2], S[:, :, 1::2]),
    "with gaps": (S[::-1, 1:-1, ::3], S[::2, :, 2:5]),
}


@pytest.mark.parametrize("resident", [False, True], ids=["NumPy", "resident"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_uses_give_what_one_memory_would(play, accelerator, layout, resident):
    rng = np.random.default_rng(1)
    for _ in range(60):
        steps, expected = random_steps(rng), rng.integers(0, 999, (8, 7, 9))
        actual = ol.asarray(expected, device=accelerator) if resident else expected.copy()
        seen, third = play(*(actual[part] for part in LAYOUTS[layout]), *steps)
        results = expected_of(*(expected[part] for part in LAYOUTS[layout]), *steps)
        assert isinstance(third, ol.Array) == resident
        assert seen == results[0], steps
        assert np.array_equal(third, results[1]), steps
        assert np.array_equal(actual, expected), steps


@pytest.fixture
def opencl():
    with targets.running_on("opencl") as name:
        yield name


def test_they_do_where_opencl_uses_the_hosts_memory_in_place(run_script, opencl):
    test = f"{__file__}::test_random_uses_give_what_one_memory_would"
    printed = run_script(
        f"""
        import pytest
        with ol.profile() as p:
            assert pytest.main([{test!r}, "--devices=opencl", "-k", "NumPy", "-q"]) == 0
        print(p.to_dict()["totals"]["to_device"])
        """,
        OFFLOOM_SHARE_MEMORY="1",
    )
    assert "{'count': 0, 'bytes': 0}" in printed


ALL, INTERIOR, COLUMN, ROW = S[:, :, :], S[:, 1:-1, 1:-1], S[:, :, 3:4], S[:, 5:6, :]
WHOLE, LINE = 8 * 40 * 40, 8 * 40
INTERIOR_HULL = WHOLE - 2 * LINE - 16
NEIGHBOURS = [S[:, 2:, 1:-1], S[:, :-2, 1:-1], S[:, 1:-1, 2:], S[:, 1:-1, :-2]]
STENCIL = [*((0, DEVICE, READ, part) for part in NEIGHBOURS), (0, DEVICE, WRITE, INTERIOR)]
TRAFFIC = {
    "read only": ([(0, DEVICE, READ, ALL)] * 2, [WHOLE], []),
    "write only": ([(0, DEVICE, WRITE, ALL)], [], [WHOLE]),
    "an interior that is only written": ([(0, DEVICE, WRITE, INTERIOR)], [], [8 * 38 * 38]),
    "host only": ([(0, HOST, UPDATE, ALL)], [], []),
    "a column": ([(0, DEVICE, UPDATE, COLUMN)], [LINE], [LINE]),
    "a stencil": (STENCIL * 3, [WHOLE], [INTERIOR_HULL]),
    "a row that the host touches": (
        [(0, DEVICE, UPDATE, ALL), (0, HOST, UPDATE, ROW), (0, DEVICE, UPDATE, ALL)],
        [WHOLE, LINE],
        [LINE, WHOLE],
    ),
    "zeros": ([(2, DEVICE, UPDATE, ALL)], [], [WHOLE]),
}


@pytest.mark.parametrize("case", TRAFFIC)
def test_only_what_is_needed_moves(play, case):
    steps, sent, fetched = TRAFFIC[case]
    with ol.profile() as profile:
        play(np.ones((1, 40, 40), np.int64), np.ones((1, 1, 1), np.int64), *steps)
    totals = profile.to_dict()["totals"]
    assert totals["to_device"] == {"count": len(sent), "bytes": sum(sent)}
    assert totals["from_device"] == {"count": len(fetched), "bytes": sum(fetched)}


def test_a_section_of_many_narrow_runs_moves_as_its_hull(play):
    array = np.zeros((1, 1, 9999), np.int64)
    with ol.profile() as profile:
        play(array, array, (0, DEVICE, WRITE, S[:, :, ::3]))
    assert array.sum() == 3333
    assert profile.to_dict()["totals"]["from_device"] == {"count": 1, "bytes": 8 * 9997}


def test_what_python_hands_back_shares_the_mirror_of_what_it_views(stand_in, accelerator):
    def function(a, view): ...

    body = """
        USE(in, DEVICE, OL_READ | OL_WRITE);
        ENQUEUE(0, in[2].i, ARRAY(in));
        for (int n = 0; n < 4; n++) out[n] = in[n];
        if (SERVE(call, 1)) return OL_STOPPED;
        USE(out, DEVICE, OL_READ | OL_WRITE);
        ENQUEUE(0, out[2].i, ARRAY(out));
    """
    vector, kind = b.Array("int64", 1), b.ArrayKind("int64", (0,), "strided", True)
    call = b.Outcome("call", b.Apply(b.Reached(2), (vector,)), SPAN, (kind,))
    kernels = [("ARRAY(a)", "AT(a, GROUP) += 1;")]
    compiled = stand_in.jit(
        function, body, returning(vector), call, kernels=kernels, device=accelerator
    )
    for array in (np.zeros(4, np.int64), ol.zeros(4, np.int64, device=accelerator)):
        view = compiled(array, lambda a: a[2:])
        assert type(view) is type(array)
        view[0] = 7
        assert array.tolist() == [1, 1, 7, 2]
