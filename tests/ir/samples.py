"""Short ways to write IR by hand, independent of the builder."""

from offloom.ir import nodes as ir
from offloom.ir.types import F64, INDEX, ArrayType
from offloom.support.span import Span

AT = Span("model.py", 7, 0, 0, "f", "")
VECTOR = ArrayType(F64, (1,), True)
STRIDED = ArrayType(F64, (None,), False)
MATRIX = ArrayType(F64, (None, 1), True)


def index(value):
    return ir.Const(value, INDEX)


def op(name, *args, type=None):
    return ir.Op(name, args, type or args[-1].type)


def returns(*values):
    return ir.Return(0, values, AT)


def function(parameters, *body, **rest):
    return ir.Function("f", tuple(parameters), body, **rest)


def running_sum(**marks):
    a, i = ir.ArrayVar("a", STRIDED), ir.Var("i", INDEX)
    total = op("add", ir.Load(a, (i,)), ir.Load(a, (op("sub", i, index(1)),)))
    loop = ir.Loop(i, index(1), ir.Extent(a, 0), (ir.Store(a, (i,), total, AT),), AT, **marks)
    return function([a], loop, returns(a))
