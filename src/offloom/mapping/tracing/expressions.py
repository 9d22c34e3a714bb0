"""Evaluate expressions: `value` for what one gives, and `place` for where it is."""

from __future__ import annotations

from collections.abc import Callable

from offloom.analysis import polynomial as poly
from offloom.frontend.c import syntax as c
from offloom.frontend.c.syntax import ADDRESS, Type
from offloom.ir import make
from offloom.ir.nodes import Const, Expr
from offloom.mapping.storage import NOTHING, NULL, Pointer, Storage, Value, is_set, reach
from offloom.mapping.trace import Access
from offloom.mapping.tracing import calls, objects, statements
from offloom.mapping.tracing.memory import Spread
from offloom.mapping.tracing.tracer import Tracer

_COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")


def value(t: Tracer, expr: c.Expr) -> Value:
    match expr:
        case c.Name() | c.Index() | c.Member() | c.Unary(operator="*"):
            is_unsure = isinstance(expr, c.Member) and expr.field.overlaps
            return loaded(t, place(t, expr), expr.type, is_unsure)
        case c.Literal(value=int(number)) if expr.type.kind == "integer":
            return (
                t.numbers.named(expr.name, number, expr.name) if expr.name else make.const(number)
            )
        case c.Literal():
            if expr.type.kind == "array":
                return Pointer(t.storage("text", "text", "unmapped"))
            return NULL if expr.type.kind == "pointer" else None
        case c.Cast():
            return converted(t, value(t, expr.operand), expr.operand.type, expr.type)
        case c.Binary():
            return _binary(t, expr)
        case c.Assign():
            return _assign(t, expr)[1]
        case c.Unary():
            return _unary(t, expr)
        case c.Call():
            result, is_place = calls.call(t, expr)
            return (
                loaded(t, result, expr.type) if is_place and isinstance(result, Pointer) else result
            )
        case c.Conditional():
            arms = (expr.then, expr.otherwise)
            then, otherwise = (lambda arm=arm: value(t, arm) for arm in arms)
            return t.branch(truth(t, expr.condition), then, otherwise)
        case c.This():
            return t.frame.this
        case c.FunctionName():
            return calls.function_pointer(t, expr.function)
        case c.SizeOf():
            objects.note_lengths(t, expr.operand, is_declared=False)
            return size_of(t, expr.operand)
        case c.New():
            return objects.new(t, expr)
        case c.Delete():
            objects.delete(t, address(t, expr.operand), expr.operand.type.target)
        case c.Lambda():
            return calls.closure(t, expr)
        case c.InitList():
            return loaded(t, objects.temporary(t, expr), expr.type)
        case c.Statements():
            return statements.last_value(t, expr.body)
        case c.Throw():
            for operand in expr.operands:
                value(t, operand)
            t.leave(t.find_target("throw"))
        case c.Opaque():
            return calls.opaque(t, expr)
    return None


def loaded(t: Tracer, where: Pointer, type: Type, is_unsure: bool = False) -> Value:
    if type.is_aggregate or type.kind in ("function", "void"):
        return where
    found = t.load(where, type)
    return t.numbers.fresh(type) if is_unsure and type.kind == "integer" else found


def integer(t: Tracer, expr: c.Expr) -> Expr:
    return as_integer(t, value(t, expr))


def as_integer(t: Tracer, found: Value) -> Expr:
    return t.numbers.fresh() if found is None or isinstance(found, Pointer) else found


def address(t: Tracer, expr: c.Expr) -> Pointer:
    return as_pointer(t, value(t, expr), expr.type)


def as_pointer(t: Tracer, found: Value, type: Type) -> Pointer:
    if isinstance(found, Pointer):
        return found
    if not t.is_reached or (found is not None and t.numbers.value(found) == 0):
        return NULL
    unknown = t.unknown(type if type.kind == "pointer" else ADDRESS, "address")
    assert isinstance(unknown, Pointer)
    return unknown


def place(t: Tracer, expr: c.Expr) -> Pointer:
    """What is no lvalue is put in a temporary."""
    match expr:
        case c.Name():
            return objects.variable(t, expr.variable)
        case c.Index() if not expr.base.type.is_address:
            value(t, expr.index)
            return place(t, expr.base)
        case c.Index():
            base = address(t, expr.base)
            return base.plus(make.mul(integer(t, expr.index), size_of(t, expr.type)))
        case c.Member():
            return member(t, address(t, expr.base), expr.field)
        case c.Unary(operator="*"):
            return address(t, expr.operand)
        case c.Unary(operator="++" | "--"):
            return _step(t, expr)[0]
        case c.Assign():
            return _assign(t, expr)[0]
        case c.Cast(is_reference=True) if not expr.type.is_aggregate:
            return place(t, expr.operand)
        case c.Opaque() if not expr.type.is_aggregate:
            reached = calls.reached_by(t, expr)
            return as_pointer(t, t.unknown(ADDRESS, expr, set(reached)), ADDRESS)
        case c.Binary(operator=","):
            value(t, expr.left)
            return place(t, expr.right)
        case c.Conditional():
            arms = (expr.then, expr.otherwise)
            then, otherwise = (lambda arm=arm: place(t, arm) for arm in arms)
            return as_pointer(t, t.branch(truth(t, expr.condition), then, otherwise), ADDRESS)
        case c.Call():
            result, is_place = calls.call(t, expr)
            if is_place or expr.type.is_aggregate:
                return as_pointer(t, result, ADDRESS)
            return objects.holding(t, expr, result)
    return address(t, expr) if expr.type.is_aggregate else objects.holding(t, expr, value(t, expr))


def member(t: Tracer, record: Pointer, field: c.Field) -> Pointer:
    found = record.plus(make.const(field.offset))
    if field.type.kind == "reference":
        return as_pointer(t, t.load(found, field.type), ADDRESS)
    start = t.numbers.value(found.offset) if field.type.kind == "array" else None
    is_flexible = field.type.size <= field.type.target.size
    return (
        found
        if start is None or is_flexible
        else found._replace(window=(start, start + field.type.size))
    )


def size_of(t: Tracer, type: Type) -> Expr:
    if type.size or type.kind != "array":
        return make.const(type.size or 1)
    length = t.lengths.get((t.frame.context, type)) or t.numbers.fresh()
    return make.mul(length, size_of(t, type.target))


def truth(t: Tracer, expr: c.Expr) -> Expr:
    return as_condition(t, value(t, expr))


def as_condition(t: Tracer, found: Value) -> Expr:
    if isinstance(found, Pointer):
        return _is_set(t, found.storage)
    return t.numbers.flag() if found is None else t.numbers.truth(found)


def _is_set(t: Tracer, storage: Storage) -> Expr:
    storage.is_nullable |= storage.kind == "outside"
    return is_set(t.numbers, storage)


def _number(condition: Expr) -> Expr:
    return make.select(condition, make.ONE, make.ZERO)


def converted(t: Tracer, found: Value, old: Type, new: Type) -> Value:
    if new.kind == "integer":
        if new.spelling.endswith(("bool", "_Bool")):
            return _number(as_condition(t, found))
        if isinstance(found, Pointer):
            t.memory.escaped.update(reach(found.storage))
        if found is None or isinstance(found, Pointer):
            return t.numbers.fresh(new)
        return t.numbers.converted(found, new)
    if not (new.is_address or new.is_aggregate or new.kind == "function"):
        return None
    pointer = as_pointer(t, found, new)
    source, goal = (type.target.record if type.is_address else type.record for type in (old, new))
    if source and goal and pointer.storage is not NOTHING:
        shift = source.offset_of(goal) or -(goal.offset_of(source) or 0)
        return pointer.plus(make.const(shift))
    return pointer


def _unary(t: Tracer, expr: c.Unary) -> Value:
    match expr.operator:
        case "&":
            return place(t, expr.operand)
        case "!":
            return _number(make.negate(truth(t, expr.operand)))
        case "++" | "--" | "x++" | "x--":
            return _step(t, expr)[1]
    found = value(t, expr.operand)
    if expr.operator == "+" or found is None or isinstance(found, Pointer):
        return found
    negated = make.sub(make.const(-(expr.operator == "~")), found)
    return t.numbers.converted(negated, expr.type)


def _step(t: Tracer, expr: c.Unary) -> tuple[Pointer, Value]:
    where, type = place(t, _entire(expr.operand)), expr.operand.type
    old = t.load(where, type)
    new = operate(t, expr.operator[-1], (old, type), (make.ONE, c.INTEGER), type)
    _put(t, expr.operand, where, new)
    return where, old if expr.operator[0] == "x" else new


def _assign(t: Tracer, expr: c.Assign) -> tuple[Pointer, Value]:
    type, given = expr.target.type, value(t, expr.value)
    where = place(t, _entire(expr.target))
    if type.is_aggregate:
        objects.copy_bytes(t, where, as_pointer(t, given, ADDRESS), type)
        return where, where
    if expr.operator:
        given = operate(
            t, expr.operator, (t.load(where, type), type), (given, expr.value.type), type
        )
    count = len(t.body)
    _put(t, expr.target, where, given)
    for written in t.body[count:] if t.kernel and not expr.operator else ():
        if isinstance(written, Access):
            written.is_literal = all(
                isinstance(n, c.Literal | c.Cast | c.Unary) for n in c.walk(expr.value)
            )
    return where, given


def _entire(target: c.Expr) -> c.Expr:
    """The complex number or the vector of which this is a part, or else itself."""
    match target:
        case (
            c.Unary(operator="real" | "imag", operand=whole)
            | c.Cast(operand=whole)
            | c.Index(base=whole)
        ):
            return _entire(whole) if whole.type.kind == "float" else target
    return target


def _put(t: Tracer, target: c.Expr, where: Pointer, new: Value) -> None:
    if isinstance(new, Pointer):
        objects.christen(new.storage, target)
    if (entire := _entire(target)) is not target:
        t.touch(where, make.const(entire.type.size), "read")
        t.touch(where, make.const(entire.type.size), "may write")
    elif isinstance(target, c.Member) and target.field.overlaps and target.type.kind != "pointer":
        t.touch(where, make.const(target.type.size), "may write")
        t.memory.smudge(where.storage, Spread("any", *t.memory.spread(where, target.type)[1:]))
    else:
        t.store(where, target.type, new)


def _binary(t: Tracer, expr: c.Binary) -> Value:
    if expr.operator in ("&&", "||"):
        return _logical(t, expr)
    left, right = value(t, expr.left), value(t, expr.right)
    if expr.operator == ",":
        return right
    return operate(t, expr.operator, (left, expr.left.type), (right, expr.right.type), expr.type)


def _logical(t: Tracer, expr: c.Binary) -> Value:
    first, found = truth(t, expr.left), []

    def rest() -> None:
        found.append(truth(t, expr.right))

    def nothing() -> None:
        return None

    is_and = expr.operator == "&&"
    arms: tuple[Callable[[], None], ...] = (rest, nothing) if is_and else (nothing, rest)
    t.branch(first, arms[0], arms[1])
    if not found:
        return make.ZERO if is_and else make.ONE
    return _number(make.op("and" if is_and else "or", first, found[0]))


def operate(
    t: Tracer, operator: str, first: tuple[Value, Type], second: tuple[Value, Type], type: Type
) -> Value:
    (left, left_type), (right, right_type) = first, second
    if isinstance(left, Pointer) or isinstance(right, Pointer):
        return _on_pointers(t, operator, first, second)
    if left is None or right is None:
        return t.numbers.fresh(type) if type.kind == "integer" else None
    if operator not in _COMPARISONS:
        with t.numbers.assuming(t.known if operator in "/%" else None):
            result = t.numbers.arithmetic(operator, left, right, type)
        if operator in "/%" and t.numbers.value(right) is None:
            t.learn(t.numbers.truth(right))
        may_wrap = isinstance(result, Const) or type.size < 4 or not type.is_signed
        return t.numbers.converted(result, type) if may_wrap and type.kind == "integer" else result
    # Such as `i - 1u < n`, which relies on wrapping around.
    is_unsigned = not (left_type.is_signed and right_type.is_signed)
    may_wrap = is_unsigned and any(factor < 0 for factor in t.numbers.plain(left).values())
    if may_wrap and not t.numbers.proves(make.at_most(make.ZERO, left), t.known):
        return _number(t.numbers.flag())
    return _number(t.numbers.compare(operator, left, right))


def _on_pointers(
    t: Tracer, operator: str, first: tuple[Value, Type], second: tuple[Value, Type]
) -> Value:
    if not isinstance(first[0], Pointer) and operator in ("+", "==", "!="):
        first, second = second, first
    (left, type), (right, right_type) = first, second
    if not isinstance(left, Pointer):
        return t.numbers.fresh()
    if operator in "+-" and not isinstance(right, Pointer):
        distance = make.mul(as_integer(t, right), size_of(t, type.target))
        return left.plus(distance if operator == "+" else make.sub(make.ZERO, distance))
    other = as_pointer(t, right, right_type)
    if operator in ("==", "!=") and NOTHING in (left.storage, other.storage):
        differs = _is_set(t, other.storage if left.storage is NOTHING else left.storage)
        return _number(differs if operator == "!=" else make.negate(differs))
    if (left.storage, left.rows) != (other.storage, other.rows):
        return t.numbers.fresh() if operator == "-" else _number(t.numbers.flag())
    if operator != "-":
        return _number(t.numbers.compare(operator, left.offset, other.offset))
    gap = poly.minus(t.numbers.polynomial(left.offset), t.numbers.polynomial(other.offset))
    return make.op("floordiv", t.numbers.expression(gap), size_of(t, type.target))
