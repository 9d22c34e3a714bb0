import pytest

from offloom.ir import nodes as ir
from offloom.ir.types import BOOL, F32, F64, I64, INDEX, U8
from offloom.ir.verifier import InvalidIR, verify
from tests.ir.samples import AT, STRIDED, VECTOR, function, index, op, returns, running_sum

a, dense = ir.ArrayVar("a", STRIDED), ir.ArrayVar("dense", VECTOR)
x, total = ir.Var("x", F64), ir.Var("total", F64, mutable=True)
i, y = ir.Var("i", INDEX), ir.Var("y", F64)
ZERO, TRUE = index(0), ir.Const(True, BOOL)


def launch(*body):
    return ir.Launch(i, index(2), body, AT)


def test_good_ir_passes():
    verify(running_sum())
    verify(function([x], launch(ir.Let(total, None, AT), ir.Assign(total, x, AT)), returns()))


@pytest.mark.parametrize(
    ("problem", "body"),
    [
        ("y is not in scope", [ir.If(TRUE, (ir.Let(y, x, AT),), (), AT), returns(y)]),
        ("y is not in scope", [ir.Let(y, y, AT)]),
        ("introduced twice", [ir.If(TRUE, (ir.Let(y, x, AT),), (ir.Let(y, x, AT),), AT)]),
        ("needs a value", [ir.Let(y, None, AT)]),
        ("not mutable", [ir.Assign(x, x, AT)]),
        ("is index, not float64", [ir.Let(y, ZERO, AT)]),
        ("no add", [returns(op("add", x))]),
        ("no add", [returns(op("add", x, ZERO))]),
        ("no add", [returns(op("add", TRUE, TRUE))]),
        ("no div", [returns(op("div", ZERO, ZERO))]),
        ("no lt", [returns(op("lt", x, x))]),
        ("no xor", [returns(op("xor", x, x))]),
        ("no select", [returns(op("select", x, x, x))]),
        ("not a value of uint8", [returns(ir.Const(-1, U8))]),
        ("not a value of float32", [returns(ir.Const(0.1, F32))]),
        ("not a value of float64", [returns(ir.Const(1, F64))]),
        ("2 indices for 1 axes", [ir.Store(a, (ZERO, ZERO), x, AT)]),
        ("is int64, not index", [returns(ir.Load(a, (ir.Const(0, I64),)))]),
        ("no axis 1", [returns(ir.Extent(a, 1))]),
        ("a bound", [ir.Loop(i, ZERO, x, (), AT)]),
        ("the condition", [ir.Check(ZERO, 0, (), AT)]),
        ("does not fit", [ir.Let(dense, a, AT)]),
        ("the type says 1", [ir.Let(dense, ir.View(a, (ZERO,), (ZERO,), (index(2),)), AT)]),
        ("0 extents", [ir.Let(dense, ir.Alloc((), False, 0), AT)]),
        ("no enclosing block", [ir.Block(1, (), AT), ir.Leave(1, AT)]),
        ("same label", [ir.Block(1, (ir.Block(1, (), AT),), AT)]),
        ("within the launch", [ir.Block(1, (launch(ir.Leave(1, AT)),), AT)]),
        ("assigns the outer total", [launch(ir.Assign(total, x, AT))]),
        ("releases the outer a", [launch(ir.Release(a, AT))]),
        ("only errors", [launch(returns())]),
        ("not given", [ir.Call(0, (), (), (a,), "sort", AT)]),
    ],
)
def test_bad_ir_is_refused_with_its_statement(problem, body):
    with pytest.raises(InvalidIR, match=problem) as caught:
        verify(function([a, x, total], *body))
    assert "model.py:7" in str(caught.value)


def test_guards_see_only_parameters():
    with pytest.raises(InvalidIR, match="not in scope"):
        verify(function([x], ir.Let(y, x, AT), guards=(op("lt", x, y, type=BOOL),)))
