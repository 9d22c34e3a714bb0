import numpy as np
import pytest

from offloom.ir import nodes as ir
from offloom.ir.interpreter import Fault, run
from offloom.ir.types import BOOL, F64, INDEX
from offloom.ir.verifier import verify
from tests.ir.samples import AT, MATRIX, STRIDED, VECTOR, function, index, op, returns, running_sum

a, view = ir.ArrayVar("a", STRIDED), ir.ArrayVar("view", STRIDED)
t, m = ir.ArrayVar("t", VECTOR), ir.ArrayVar("m", MATRIX)
i, n = ir.Var("i", INDEX), ir.Var("n", INDEX)
ZERO, ONE = index(0), index(1)
FIRST = (ZERO,)


def interpret(program, *arguments, call=None, **options):
    verify(program)
    return run(program, arguments, call, **options)


def test_arguments_are_written_through_their_strides():
    memory = np.arange(6.0)
    outcome, [result] = interpret(running_sum(), memory[::-2])
    assert (outcome, memory.tolist()) == (0, [0, 9, 2, 8, 4, 5])
    assert result.tolist() == [5, 8, 9] and np.shares_memory(result, memory)


def test_a_wrong_claim_of_independence_changes_the_result():
    assert interpret(running_sum(parallel=True), np.ones(4))[1][0].tolist() == [1, 2, 2, 2]


def test_parts_of_a_launch_run_backwards_with_one_thread_each():
    threads, seen = ir.Op("threads", (), INDEX), []
    launch = ir.Launch(i, threads, (ir.Call(1, (i, threads), (), (), "note", AT),), AT)
    program = function([], launch, returns(threads))
    assert interpret(program, call=lambda _, v: seen.append(v) or (), threads=3) == (0, [3])
    assert seen == [[2, 1], [1, 1], [0, 1]]


def test_leave_ends_a_repeat():
    count = ir.Var("count", INDEX, mutable=True)
    done = ir.If(op("le", n, count, type=BOOL), (ir.Leave(0, AT),), (), AT)
    repeat = ir.Repeat((done, ir.Assign(count, op("add", count, ONE), AT)), AT)
    program = function([n], ir.Let(count, None, AT), ir.Block(0, (repeat,), AT), returns(count))
    assert interpret(program, 5) == (0, [5])


def test_guards_decline_and_checks_end_with_their_outcome():
    check = ir.Check(op("lt", n, index(9), type=BOOL), 4, (n,), AT)
    program = function([n], check, returns(), guards=(op("lt", ZERO, n, type=BOOL),))
    assert [interpret(program, k) for k in (0, 1, 9)] == [(ir.DECLINED, []), (0, []), (4, [9])]


def test_calls_exchange_arrays_with_the_host():
    program = function([a], ir.Call(1, (a,), (t,), (), "sort", AT), returns(ir.Load(t, FIRST)))
    assert interpret(program, np.array([3.0, 2]), call=lambda _, v: [np.sort(v[0])]) == (0, [2])


@pytest.mark.parametrize("at", [-1, 3])
def test_an_index_out_of_bounds_is_a_fault(at):
    with pytest.raises(Fault, match=r"(?s)outside the shape.*model\.py:7"):
        interpret(function([a, n], returns(ir.Load(a, (n,)))), np.ones(9)[2:5], at)


def test_a_view_cannot_leave_its_memory():
    let = ir.Let(view, ir.View(a, (ONE,), (index(3),), (ONE,)), AT)
    with pytest.raises(Fault, match="outside its base"):
        interpret(function([a], let, returns(view)), np.ones(3))


def test_a_flattened_index_runs_on_to_the_end_of_a_dense_array():
    program, matrix = function([m, n], returns(ir.Load(m, (ZERO, n)))), np.eye(2)
    assert interpret(program, matrix, 3) == (0, [1])
    for at, flattened in [(4, True), (3, False)]:
        with pytest.raises(Fault):
            interpret(program, matrix, at, flattened=flattened)


def test_select_evaluates_one_side():
    chosen = op("select", ir.Const(False, BOOL), ir.Load(a, FIRST), ir.Const(2.0, F64))
    assert interpret(function([a], returns(chosen)), np.ones(0)) == (0, [2])


def test_overflow_is_a_fault_only_when_it_is_used_as_an_index():
    square = ir.Let(i, op("mul", n, n), AT)
    assert interpret(function([n], square, returns(i)), 2**32) == (0, [0])
    for use in [returns(ir.Load(a, (i,))), ir.Let(t, ir.Alloc((i,), False, 0), AT)]:
        with pytest.raises(Fault):
            interpret(function([a, n], square, use, returns()), np.ones(1), 2**32)


def test_new_memory_is_poisoned_and_may_run_out():
    program = function([n], ir.Let(t, ir.Alloc((n,), False, 5), AT), returns(t))
    assert interpret(program, 2)[1][0].min() > 1e200
    assert interpret(program, 2**50) == (5, [])


def test_memory_lives_until_its_last_owner_is_released():
    start = [ir.Let(t, ir.Alloc((ONE,), True, 1), AT), ir.Let(view, t, AT), ir.Release(t, AT)]
    for array in (t, view):
        with pytest.raises(Fault, match="released"):
            interpret(function([], *start, returns(ir.Load(array, FIRST))))
    x = ir.Var("x", F64)
    owned = [ir.Let(x, ir.Load(view, FIRST), AT), ir.Release(view, AT), returns(x)]
    assert interpret(function([], *start, *owned)) == (0, [0])


def test_types_must_tell_the_truth_about_strides():
    let = ir.Let(t, ir.View(a, FIRST, (ir.Extent(a, 0),), (ir.Stride(a, 0),)), AT)
    with pytest.raises(Fault, match="strides"):
        interpret(function([a], let, returns()), np.ones(4)[::2])


def test_a_read_only_array_is_never_written():
    with pytest.raises(Fault, match="read-only"):
        interpret(running_sum(), np.broadcast_to(1.0, 3))
