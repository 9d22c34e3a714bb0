"""What cannot be compiled is refused with its place and advice, and nothing runs instead."""

import json
import linecache

import numpy as np
import pytest

import offloom as ol
from tests.comparison import assert_names_line, line_of


def dictionary(a):
    a[0] = 1
    counts = {}
    counts[0] = a[0]
    return counts[0]


def set_of_values(a):
    a[0] = 1
    seen = {a[0], a[1]}
    return len(seen)


def exception_handler(a):
    a[0] = 1
    try:
        return a[5]
    except IndexError:
        return 0.0


def context_manager(a):
    a[0] = 1
    with open("absent") as file:
        return len(file.name)


def generator(a):
    a[0] = 1
    yield a[0]


def class_definition(a):
    a[0] = 1

    class Local:
        pass

    return Local


def unknown_library(a):
    a[0] = 1
    return json.dumps(a[0])


def unknown_numpy_function(a):
    a[0] = 1
    return np.array2string(a)


def evaluation(a):
    a[0] = 1
    return eval("a[0]")


def refusal(agrees, function):
    a = np.zeros(3)
    with pytest.raises(ol.CompileError) as caught:
        agrees.compiled(function)(a)
    assert not a.any(), "part of the function ran"
    return caught.value


@pytest.mark.parametrize(
    ("function", "culprit"),
    [
        (dictionary, "{}"),
        (set_of_values, "{a[0], a[1]}"),
        (exception_handler, "try:"),
        (context_manager, 'with open("absent") as file:'),
        (generator, "yield a[0]"),
        (class_definition, "class Local:"),
        (unknown_library, "json.dumps(a[0])"),
        (unknown_numpy_function, "np.array2string(a)"),
        (evaluation, 'eval("a[0]")'),
    ],
)
def test_a_refusal_has_file_line_caret_and_advice_in_ten_lines(agrees, function, culprit):
    error = refusal(agrees, function)
    assert_names_line(error, function, culprit)
    lines = str(error).splitlines()
    assert len(lines) <= 10

    (row,) = (row for row, line in enumerate(lines) if set(line.strip()) == {"^"})
    quoted, carets, advice = lines[row - 1], lines[row], lines[row + 1 :]
    assert quoted.strip() == linecache.getline(__file__, line_of(function, culprit)).strip()
    start = quoted.index(culprit)
    assert start <= carets.index("^") <= carets.rindex("^") < start + len(culprit)
    assert "".join(advice).strip()


def test_a_refusal_in_a_helper_names_the_helpers_line(agrees):
    def caller(a):
        return dictionary(a) + 1

    error = refusal(agrees, caller)
    assert_names_line(error, dictionary, "{}")
    assert len(str(error).splitlines()) <= 10


def test_the_caret_counts_characters_and_not_bytes(agrees):
    def greek(a):
        λμ = len({a[0]})
        return λμ

    lines = str(refusal(agrees, greek)).splitlines()
    (row,) = (row for row, line in enumerate(lines) if "^" in line)
    assert lines[row].index("^") == lines[row - 1].index("{")


def test_a_refusal_is_repeated_at_every_call(agrees):
    assert str(refusal(agrees, dictionary)) == str(refusal(agrees, dictionary))
