"""The functions of `math`, `cmath` and the built-ins that are made of others."""

import builtins
import cmath
import math
from operator import index
from typing import Any

import numpy as np

from offloom.library.catalog import implements
from offloom.library.intrinsics import by_numpy, require


@implements(builtins.divmod)
def divmod_(a: Any, b: Any, /) -> Any:
    return a // b, a % b


@implements(math.gcd)
def gcd(*integers: Any) -> int:
    result = 0
    for integer in integers:
        other = abs(index(integer))
        while other:
            result, other = other, result % other
    return result


@implements(math.lcm)
def lcm(*integers: Any) -> int:
    result = 1
    for integer in integers:
        other = abs(index(integer))
        result = result // gcd(result, other) * other if result and other else 0
    return result


@implements(math.perm)
def perm(n: Any, k: Any = None, /) -> int:
    n, k, result = index(n), index(n if k is None else k), 1
    require(n >= 0 and k >= 0, ValueError, "the arguments must not be negative")
    for taken in range(k if k <= n else 0):
        result *= n - taken
    return result if k <= n else 0


@implements(math.factorial)
def factorial(n: Any, /) -> int:
    return perm(n)


@implements(math.comb)
def comb(n: Any, k: Any, /) -> int:
    n, k, result = index(n), index(k), 1
    require(n >= 0 and k >= 0, ValueError, "the arguments must not be negative")
    for taken in range(min(k, n - k)):
        # Divided first, so that nothing overflows unless the result does.
        common = gcd(result, taken + 1)
        result = result // common * ((n - taken) // ((taken + 1) // common))
    return result if k <= n else 0


@implements(math.isqrt)
def isqrt(n: Any, /) -> Any:
    n = index(n)
    require(n >= 0, ValueError, "isqrt() argument must be nonnegative")
    root = int(math.sqrt(n))
    return root - 1 if root * root > n else root


@implements(math.prod)
def prod(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@implements(math.fsum)
def fsum(items: Any, /) -> float:
    return float(by_numpy(np.float64, (), math.fsum, list(items)))


@implements(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-09, abs_tol: Any = 0.0) -> bool:
    x, y, relative, absolute = float(a), float(b), float(rel_tol), float(abs_tol)
    require(not (relative < 0 or absolute < 0), ValueError, "tolerances must be non-negative")
    if x == y or math.isinf(x) or math.isinf(y):
        return x == y
    gap = abs(x - y)
    return gap <= abs(relative * x) or gap <= abs(relative * y) or gap <= absolute


@implements(math.modf)
def modf(x: Any, /) -> Any:
    whole = float(np.trunc(float(x)))
    return math.copysign(0.0 if math.isinf(x) else float(x) - whole, x), whole


def _of_finite(function: Any, z: Any) -> complex:
    z = complex(z)
    require(cmath.isfinite(z), ValueError, "compiled cmath functions take finite numbers only")
    result = complex(function(z))
    require(cmath.isfinite(result), OverflowError, "math range error")
    return result


@implements(cmath.isfinite)
def isfinite(z: Any, /) -> bool:
    return bool(np.isfinite(z))


@implements(cmath.isnan)
def isnan(z: Any, /) -> bool:
    return bool(np.isnan(z))


@implements(cmath.exp)
def exp(z: Any, /) -> complex:
    return _of_finite(np.exp, z)


@implements(cmath.sqrt)
def sqrt(z: Any, /) -> complex:
    return complex(np.sqrt(complex(z)))


@implements(cmath.log)
def log(z: Any, /) -> complex:
    require(z != 0, ValueError, "math domain error")
    return complex(np.log(complex(z)))


@implements(cmath.sin)
def sin(z: Any, /) -> complex:
    return _of_finite(np.sin, z)


@implements(cmath.cos)
def cos(z: Any, /) -> complex:
    return _of_finite(np.cos, z)


@implements(cmath.phase)
def phase(z: Any, /) -> float:
    return math.atan2(z.imag, z.real)


@implements(cmath.polar)
def polar(z: Any, /) -> Any:
    return abs(complex(z)), phase(z)


@implements(cmath.rect)
def rect(r: Any, phi: Any, /) -> complex:
    finite = math.isfinite(r) and math.isfinite(phi)
    require(finite, ValueError, "compiled cmath functions take finite numbers only")
    return complex(float(r) * math.cos(phi), float(r) * math.sin(phi))
