"""Python's side of one call, as `support/boundary.py` describes it."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from offloom.support import boundary
from offloom.support.kinds import follow, kind_of, passed_values, same_kind, unwrap

_PYTHON_NUMBERS = {"bool": bool, "int64": int, "float64": float, "complex128": complex}


def reach(manifest, function, arguments):
    """The object of every step, or None if the manifest does not describe this call."""
    registers = []
    for step in manifest.steps:
        if step.route == "function":
            found = function
        elif step.route == "argument":
            found = unwrap(arguments[step.key])
        else:
            found = follow(step.route, registers[step.source], step.key)
        if not same_kind(kind_of(found, step.fixed), step.kind):
            return None
        registers.append(found)
    if any(np.may_share_memory(registers[a], registers[b]) for a, b in manifest.disjoint):
        return None
    return registers


class Host:
    def __init__(self, manifest, registers):
        self.manifest = manifest
        self.registers = registers
        self.arrays = [found for found in registers if isinstance(found, np.ndarray)]

    def parameters(self):
        reached = zip(self.registers, self.manifest.steps, strict=True)
        return [value for found, step in reached for value in passed_values(found, step.kind)]

    def call(self, number, values):
        outcome = self.manifest.outcomes[number]
        assert outcome.action == "call", f"outcome {number} is called, but is {outcome.action!r}"
        built = self._whole(outcome.template, values)
        if not outcome.results:
            return []
        items = [built] if len(outcome.results) == 1 else built
        pairs = zip(items, outcome.results, strict=True)
        return [value for item, kind in pairs for value in self._passed_back(item, kind)]

    def finish(self, number, values):
        outcome = self.manifest.outcomes[number]
        assert outcome.action != "call", f"outcome {number} ends the function, but is a call"
        built = self._whole(outcome.template, values)
        if outcome.action == "return":
            return built
        if outcome.action == "fail":
            built = built() if isinstance(built, type) else built
            built.add_note(f"  {outcome.span} in {outcome.span.function}")
        raise built

    def _passed_back(self, item, kind):
        if isinstance(kind, boundary.NumberKind):
            return passed_values(_number(item, kind), kind)
        array = np.asarray(item, order="C" if kind.layout == "dense" else "K")
        assert array.dtype == kind.dtype, f"a call gives {array.dtype}, not {kind.dtype}"
        self.arrays.append(array)
        return passed_values(array, kind)

    def _whole(self, template, values):
        assert _consumed(template) == len(values), f"{template} is given {len(values)} values"
        return self._build(template, iter(values))

    def _build(self, template, values):
        match template:
            case boundary.Constant(value):
                return value
            case boundary.Reached(register):
                return self.registers[register]
            case boundary.Number(kind):
                parts = [next(values) for _ in range(_consumed(template))]
                return _number(complex(*parts) if len(parts) == 2 else parts[0], kind)
            case boundary.Array():
                return self._array(template, next(values))
            case boundary.Tuple(items):
                return tuple(self._build(item, values) for item in items)
            case boundary.Apply(function, arguments, keywords):
                callee, *built = (self._build(part, values) for part in (function, *arguments))
                split = len(built) - len(keywords)
                return callee(*built[:split], **dict(zip(keywords, built[split:], strict=True)))
            case boundary.Choice(options):
                chosen = next(values)
                assert 0 <= chosen < len(options), f"there is no option {chosen}"
                shares = [[next(values) for _ in range(_consumed(option))] for option in options]
                return self._build(options[chosen], iter(shares[chosen]))
        raise AssertionError(f"{template!r} is no template")

    def _array(self, template, array):
        if template.dtype.startswith("complex"):
            array = _as_complex(array, template.dtype)
        assert (array.dtype, array.ndim) == (template.dtype, template.ndim), template
        for known in self.arrays:
            if _place(known) == _place(array) and known.flags.writeable == template.writeable:
                return known
        if not template.writeable:
            array.flags.writeable = False
        self.arrays.append(array)
        return array


def _consumed(template):
    match template:
        case boundary.Number(kind):
            return 2 if kind.dtype.startswith("complex") else 1
        case boundary.Array():
            return 1
        case boundary.Tuple(items):
            return sum(map(_consumed, items))
        case boundary.Apply(function, arguments):
            return sum(map(_consumed, (function, *arguments)))
        case boundary.Choice(options):
            return 1 + sum(map(_consumed, options))
    return 0


def _number(value, kind):
    return (_PYTHON_NUMBERS[kind.dtype] if kind.python else np.dtype(kind.dtype).type)(value)


def _as_complex(pairs, dtype):
    assert pairs.shape[-1] == 2 and (pairs.strides[-1] == pairs.itemsize or not pairs.size)
    first = as_strided(pairs, (2,), (pairs.itemsize,)).view(dtype)
    return as_strided(first, pairs.shape[:-1], pairs.strides[:-1])


def _place(array):
    axes = zip(array.strides, array.shape, strict=True)
    strides = [step for step, extent in axes if extent > 1 and array.size]
    return array.ctypes.data, array.dtype, array.shape, strides
