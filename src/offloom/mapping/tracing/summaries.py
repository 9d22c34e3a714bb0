"""What can be told of a function from its text and that of its callees, without tracing it."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from offloom.frontend.c import syntax as c
from offloom.frontend.c.syntax import Function, Variable


class Text(NamedTuple):
    calls: tuple[c.Call, ...]
    callees: frozenset[Function]
    """With those whose address it takes."""
    statics: frozenset[Variable]
    assigned: frozenset[Variable]
    """With those whose address it takes."""
    target_directives: int
    writes_memory: bool
    """Other than its own variables."""
    calls_unseen: bool


@cache
def text_of(function: Function) -> Text:
    definition = function.definition
    values = (value for _, value in definition.initialisers) if definition else ()
    nodes = list(c.walk(definition.body if definition else None, *values))
    calls = tuple(node for node in nodes if isinstance(node, c.Call))
    callees = {call.callee for call in calls if isinstance(call.callee, Function)}
    callees |= {node.function for node in nodes if isinstance(node, c.FunctionName)}
    targets = [node.target for node in nodes if isinstance(node, c.Assign)]
    targets += (
        n.operand for n in nodes if isinstance(n, c.Unary) and n.operator[-2:] in ("++", "--")
    )
    taken = [node.operand for node in nodes if isinstance(node, c.Unary) and node.operator == "&"]
    return Text(
        calls,
        frozenset(callees),
        frozenset(n.variable for n in nodes if isinstance(n, c.Name) and n.variable.is_static),
        frozenset(node.variable for node in (*targets, *taken) if isinstance(node, c.Name)),
        sum(isinstance(node, c.Pragma) and "target" in node.directive.words for node in nodes),
        not all(map(_is_own, targets)) or any(_may_write(f) for f in callees if not f.definition),
        any(not isinstance(call.callee, Function) or call.is_virtual for call in calls)
        or any(f.origin == "user" and not (f.definition or f.is_implicit) for f in callees),
    )


def _is_own(target: c.Expr) -> bool:
    while isinstance(target, c.Index | c.Member) and target.base.type.is_aggregate:
        target = target.base
    is_local = isinstance(target, c.Name) and not target.variable.is_static
    return is_local and isinstance(target, c.Name) and target.variable.type.kind != "reference"


def _may_write(function: Function) -> bool:
    types = function.parameter_types
    writes_argument = any(
        t.element and not t.target.is_const and "FILE" not in t.spelling for t in types
    )
    return (
        writes_argument
        or "scanf" in function.name
        or bool(function.owner and not function.is_const)
    )


@cache
def descendants(function: Function) -> frozenset[Function]:
    """All that it may call, at any depth."""
    found: set[Function] = set()
    pending = [function]
    while pending:
        new = {callee for callee in text_of(pending.pop()).callees if callee.definition} - found
        found |= new
        pending += new
    return frozenset(found)


def texts_under(function: Function) -> list[Text]:
    return [text_of(one) for one in {function, *descendants(function)}]


@cache
def offloads(function: Function) -> bool:
    return any(text.target_directives for text in texts_under(function))


@cache
def launch_sites(function: Function) -> int:
    """Its `target` directives, with those of each call. Recursion counts once."""
    text = text_of(function)
    callees = (call.callee for call in text.calls if isinstance(call.callee, Function))
    below = (callee for callee in callees if function not in descendants(callee))
    return text.target_directives + sum(map(launch_sites, below))


def passes_on(function: Function, position: int) -> str:
    """How a recursive function hands a parameter to itself: "same", "moved" along, or "other"."""
    assert function.definition
    parameter, text = function.definition.parameters[position], text_of(function)
    is_mutual = any(function in descendants(f) for f in text.callees if f is not function)
    if is_mutual or parameter in text.assigned:
        return "other"
    ways = {
        _way(call.arguments[position], parameter) for call in text.calls if call.callee is function
    }
    return "other" if "other" in ways or not ways else "moved" if "moved" in ways else "same"


def _way(argument: c.Expr, parameter: Variable) -> str:
    match argument:
        case c.Name(variable=variable) if variable is parameter:
            return "same"
        case (
            c.Binary(operator="+" | "-", left=base)
            | c.Unary(operator="&", operand=c.Index(base=base))
        ):
            return "other" if _way(base, parameter) == "other" else "moved"
    return "other"
