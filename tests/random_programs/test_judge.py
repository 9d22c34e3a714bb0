"""The judge passes a function that is right, and notices the smallest fault."""

import numpy as np

from tests.random_programs.generator import generate
from tests.random_programs.isolation import judge_apart
from tests.random_programs.judge import expectations, failure_of, imported


def one_bit_off(function):
    def wrong(*arguments):
        result = function(*arguments)
        written = next(argument for argument in arguments if isinstance(argument, np.ndarray))
        written[(slice(0, 1),) * written.ndim].view(np.uint8)[...] ^= 1
        return result

    return wrong


def test_only_the_function_itself_passes(tmp_path):
    noticed = []
    for program in map(generate, range(60)):
        if program.settings["MAY_RAISE"] == "OverflowError":
            continue  # Plain Python's integers do not overflow.
        path = tmp_path / f"{program.name}.py"
        path.write_text(program.source())
        with imported(path) as module:
            cases = list(expectations(module))
            assert not any(failure_of(module, module.FUNCTION, *case) for case in cases)
            if not any(expected.error for _, expected in cases):
                wrong = one_bit_off(module.FUNCTION)
                noticed.append(any(failure_of(module, wrong, *case) for case in cases))
    assert noticed and all(noticed)


def test_a_process_that_dies_is_a_difference(tmp_path):
    path = tmp_path / "dying.py"
    path.write_text("import os\nos._exit(9)\n")
    assert "status 9" in judge_apart(path, (), tmp_path).headline
