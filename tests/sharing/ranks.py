"""Runs a function as ranks of MPI would, in threads, which start faster than processes."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import offloom as ol
from offloom.api import crews
from offloom.sharing import teams


class Whole:
    """Marks an array that is not to be distributed."""

    def __init__(self, array):
        self.array = array


class Ranks:
    def __init__(self, function, weights=(1, 1, 1), device="cpu", **options):
        self.function, self.weights = function, weights
        self.compiled = [ol.jit(function, device=device, **options) for _ in weights]

    def _share(self, argument, team):
        if not isinstance(argument, np.ndarray):
            return copy.deepcopy(argument.array if isinstance(argument, Whole) else argument)
        rows = team.own(len(argument))
        block = argument[rows.start : rows.stop].copy() if rows else np.zeros_like(argument[:1])
        return crews._Share(block, len(argument), rows.start)

    def explain(self, *arguments):
        team = crews.members(self.weights)[0]
        return self.compiled[0].explain(*(self._share(argument, team) for argument in arguments))

    def __call__(self, *arguments):
        """For each rank, the result or the exception, and the arguments afterwards."""
        crew = crews.members(self.weights)

        def whole(value, team):
            if isinstance(value, teams.Blocks):
                return np.concatenate(team.gather(np.array(value._part(team.own(value._rows)))))
            return tuple(whole(item, team) for item in value) if type(value) is tuple else value

        def work(team):
            teams.membership.team = team
            own = tuple(self._share(argument, team) for argument in arguments)
            try:
                return whole((self.compiled[team.rank](*own), own), team)
            except Exception as error:
                return error, None
            finally:
                team.abandon()

        with ThreadPoolExecutor(len(crew)) as pool:
            return list(pool.map(work, crew))

    def agree(self, *arguments, rtol=0.0):
        __tracebackhide__ = True
        plain = [copy.deepcopy(a.array if isinstance(a, Whole) else a) for a in arguments]
        expected = self.function(*plain), tuple(plain)
        outcomes = self(*arguments)
        errors = [result for result, _ in outcomes if isinstance(result, Exception)]
        if errors:
            raise min(errors, key=lambda error: isinstance(error, crews._Abandoned))
        for outcome in outcomes:
            _assert_same(outcome, expected, rtol)


def _assert_same(actual, expected, rtol):
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            _assert_same(*pair, rtol)
    elif rtol and np.asarray(expected).dtype.kind in "fc":
        margin = rtol * np.abs(expected).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=margin, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)
