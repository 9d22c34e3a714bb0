from offloom.ir import nodes as ir
from offloom.ir.printer import show
from offloom.ir.types import BOOL, F32, INDEX
from tests.ir.samples import AT, VECTOR, index, op, running_sum


def test_a_function_reads_like_its_source():
    assert show(running_sum(parallel=True)).splitlines() == [
        "function f(a: float64[?]):",
        "  for i in 1..extent(a, 0) parallel:",
        "    a[i] = a[i] + a[i - 1]",
        "  return #0(a)",
    ]


def test_names_and_labels_are_numbered_by_appearance():
    later, earlier = ir.Var("n", INDEX), ir.Var("n", INDEX, mutable=True)
    t = ir.ArrayVar("t", VECTOR)
    leave = ir.If(op("lt", later, earlier, type=BOOL), (), (ir.Leave(81, AT),), AT)
    body = (
        ir.Let(earlier, None, AT),
        ir.Let(later, op("mul", op("add", earlier, index(1)), earlier), AT),
        ir.Block(81, (leave, ir.Let(t, ir.Alloc((later,), True, 3), AT)), AT),
    )
    assert show(body).splitlines() == [
        "var n: index",
        "let n'1: index = (n + 1) * n",
        "block L0:",
        "  if n'1 < n:",
        "    pass",
        "  else:",
        "    leave L0",
        "  let t: dense float64[1] = zeros(n'1) else #3",
    ]


def test_casts_and_constants_show_their_types():
    assert show(op("max", op("cast", index(2), type=F32), ir.Const(-0.0, F32))) == (
        "max(float32(2), -0.0:float32)"
    )
