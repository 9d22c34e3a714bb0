"""NumPy source as JAX needs it, by rules that know nothing of the program.

`x[i] = v` becomes `x = x.at[i].set(v)`, and `for _ in range(n)` a `fori_loop`. Tracing unrolls
the other loops.
"""

import ast
import inspect
import os
from collections.abc import Callable

import numpy as np

from benchmarks.workload import Workload

# Two steps a turn let swapped buffers alternate; with one, XLA copies them back each time.
_TIME_LOOP = """
def _step(_, _state):
    {state} = _state
    return {state}
{state} = lax.fori_loop(0, {steps}, _step, ({state}), unroll=2)
"""


def _names(nodes: list[ast.stmt], context: type) -> set[str]:
    found = (node for root in nodes for node in ast.walk(root) if isinstance(node, ast.Name))
    return {node.id for node in found if isinstance(node.ctx, context)}


class _Functional(ast.NodeTransformer):
    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        if not isinstance(target := node.targets[0], ast.Subscript):
            return node
        array, element, value = map(ast.unparse, (target.value, target, node.value))
        return ast.parse(f"{array} = {array}.at{element.removeprefix(array)}.set({value})").body[0]

    def visit_For(self, node: ast.For) -> ast.stmt | list[ast.stmt]:
        self.generic_visit(node)
        if ast.unparse(node.target) != "_":
            return node
        carried = _names(node.body, ast.Store) & {
            name
            for n, statement in enumerate(node.body)
            for name in _names([statement], ast.Load) - _names(node.body[:n], ast.Store)
        }
        state, steps = ", ".join(sorted(carried)) + ",", ast.unparse(node.iter.args[0])
        step, loop = ast.parse(_TIME_LOOP.format(state=state, steps=steps)).body
        step.body[1:1] = node.body
        return [step, loop]


def _rewritten(function: Callable, modules: dict, writes: tuple[int, ...] = ()) -> Callable:
    namespace = function.__globals__ | modules
    for name in function.__code__.co_names:
        if inspect.isfunction(namespace.get(name)):
            namespace[name] = _rewritten(namespace[name], modules)
    tree = _Functional().visit(ast.parse(inspect.getsource(function)))
    if writes:
        updated = "".join(f"{function.__code__.co_varnames[n]}, " for n in writes)
        tree.body[0].body += ast.parse(f"return ({updated})").body
    exec(ast.unparse(tree), namespace)
    return namespace[function.__name__]


class JaxFunction:
    """Takes what `stage` makes, so that no time includes moving data into JAX's memory."""

    def __init__(self, workload: Workload) -> None:
        # XLA has no setting for its threads: it starts one for each CPU that it may use.
        if hasattr(os, "sched_setaffinity") and (threads := os.environ.get("OMP_NUM_THREADS")):
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(threads)])
        import jax
        import jax.scipy.special

        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_x64", True)
        modules = {"np": jax.numpy, "special": jax.scipy.special, "lax": jax.lax}
        self.writes = getattr(workload, "writes", ())
        numbers = [n for n, x in enumerate(workload.arguments("tiny")) if isinstance(x, int)]
        self._jax = jax
        self._function = jax.jit(
            _rewritten(workload.function, modules, self.writes),
            static_argnums=numbers,
            donate_argnums=self.writes,
        )

    def stage(self, arguments: tuple) -> list:
        copy = self._jax.numpy.array
        staged = [copy(x) if isinstance(x, np.ndarray) else x for x in arguments]
        return self._jax.block_until_ready(staged)

    def __call__(self, *staged: object) -> object:
        return self._jax.block_until_ready(self._function(*staged))

    def unstage(self, result: object, arguments: tuple) -> object:
        """Leave `arguments` as the source would have, and return what it would have."""
        for position, updated in zip(self.writes, result if self.writes else (), strict=True):
            arguments[position][...] = updated
        return None if self.writes else result
