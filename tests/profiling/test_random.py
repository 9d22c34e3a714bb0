"""Random runs that move just what they need, with needless copies planted at known lines."""

import random
from collections import Counter

import pytest

from tests.mapping.commands import line_of
from tests.profiling.runs import profile

ARRAYS = 3
INTERPRETER = """
    int main(void) {
      double *all[] = {ramp(1), ramp(2), ramp(3)}, *out = ramp(4), stamp = 0;
      char step;
      int which;
      for (int k = 0; k < 3; k++) {
        double *a = all[k];
    #pragma omp target enter data map(alloc: a[0:N])
      }
    #pragma omp target data map(tofrom: out[0:N])
      while (scanf(" %c%d", &step, &which) == 2) {
        double *a = all[which];
        stamp += 1;
        if (step == 'w') for (int i = 0; i < N; i++) a[i] = stamp * N + i;
        if (step == 'W') {
    #pragma omp target
          for (int i = 0; i < N; i++) a[i] += stamp / 1024;
        }
        if (step == 'R') {
    #pragma omp target
          for (int i = 0; i < N; i++) out[i] += a[i];
        }
        if (step == 's') {
    #pragma omp target update to(a[0:N])
        }
        if (step == 'f') {
    #pragma omp target update from(a[0:N])
        }
        if (step == 'S') {
    #pragma omp target update to(a[0:N]) // planted send
        }
        if (step == 'F') {
    #pragma omp target update from(a[0:N]) // planted fetch
        }
      }
    }"""


@pytest.fixture(scope="module")
def interpreter(build, tmp_path_factory):
    return build(tmp_path_factory.mktemp("interpreter"), INTERPRETER)


def _steps(chooser, planting):
    """Lower case is the host's, or a needed copy. Each array ends with a kernel that reads it."""
    valid = [{"host"} for _ in range(ARRAYS)]
    wishes = [(chooser.choice("wrWR"), chooser.randrange(ARRAYS)) for _ in range(80)]
    for wish, which in [*wishes, *(("R", which) for which in range(ARRAYS))]:
        side = "host" if wish.islower() else "device"
        if wish != "w":
            copy = "f" if side == "host" else "s"
            if side not in valid[which]:
                valid[which].add(side)
                yield copy, which
            if len(valid[which]) == 2 and chooser.random() < planting:
                yield copy.upper(), which
        if wish in "wW":
            valid[which] = {side}
        yield wish, which


@pytest.mark.parametrize("seed", range(10))
def test_just_the_planted_copies_are_found(interpreter, tmp_path, seed):
    source, binary = interpreter
    steps = list(_steps(random.Random(seed), planting=0.4 * (seed % 3)))
    given = " ".join(f"{step}{which}" for step, which in steps)
    run = profile(tmp_path, binary, given=given, environment={"LIBOMPTARGET_INFO": "32"})
    run.assert_totals_are_the_runtimes()
    lines = {"S": line_of(source, "planted send"), "F": line_of(source, "planted fetch")}
    found = Counter()
    for _, _, line, count in run.found:
        found[line] += count
    assert found == Counter(lines[step] for step, _ in steps if step in lines)
