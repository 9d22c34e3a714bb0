"""Reading and writing through pointers. Each access is checked against the block that it is in."""

from __future__ import annotations

from collections.abc import Callable

from offloom.frontend.c.regions.interface import flat_array
from offloom.frontend.c.regions.scopes import Scopes
from offloom.frontend.c.regions.values import (
    NULL,
    POINTER,
    Heap,
    Linear,
    Local,
    Pointer,
    Root,
    Value,
    Window,
    element_type,
    number_type,
    parts_of,
)
from offloom.frontend.c.syntax import Type, Variable
from offloom.ir import make
from offloom.ir.make import ZERO, const
from offloom.ir.nodes import Alloc, Check, Expr, Extent, Let, Load, Loop, Op, Store, Var
from offloom.ir.types import I64, INDEX, U64, ScalarType

_UNKNOWN = (
    "this reaches outside {what}, or into memory whose extent offloom does not know. Declare such "
    "memory with `#pragma offloom extent(p[0:n])`."
)
_LONGEST_UNROLLED = 4


class Memory(Scopes):
    def size_of(self, type: Type) -> Linear:
        raise NotImplementedError

    def number_type(self, type: Type) -> ScalarType:
        return number_type(type) or self.refuse(f"it uses the type `{type}`")

    def element_type(self, type: Type) -> ScalarType:
        return element_type(type) or self.refuse(f"it uses the type `{type}`")

    # --- Storage ---

    def root(self, variable: Variable, path: tuple[int, ...], name: str) -> Pointer:
        new = Root(variable, path, name, Var(name, I64))
        return Pointer(self.region.roots.setdefault((variable, path), new))

    def allocate(self, name: str, type: Type, size: Linear | None = None) -> Pointer:
        size, windows = size or self.size_of(type), {}
        failure = self.surroundings.fault(self.span, f"there is no memory left for `{name}`")
        for element in dict.fromkeys(map(self.element_type, parts_of(type))):
            count = size.divided(element.bits // 8) or self.refuse(f"`{name}` is packed")
            extent = self.let(make.op("max", count.expr, ZERO))
            windows[element] = Window(flat_array(name, element), ZERO, extent)
            self.emit(Let(windows[element].array, Alloc((extent,), False, failure), self.span))
        return Pointer(Local(name, windows, self.depth))

    def address_of(self, pointer: Pointer) -> Expr:
        base = pointer.base
        if isinstance(base, Local):
            self.refuse(f"it keeps the address of `{base.name}`, which is private, in a variable")
        return make.add(base.address, make.cast(pointer.offset.expr, I64))

    def escaped(self, pointer: Pointer) -> Heap:
        """For a pointer whose base will be forgotten."""
        base, address = pointer.base, self.address_of(pointer)
        if isinstance(base, Root):
            base.is_deep = True
            base = self.at_address(base.address).base
        assert isinstance(base, Heap)
        return Heap(address, base.block)

    def at_address(self, address: Expr) -> Pointer:
        if make.integer_of(address) == 0:
            return NULL
        return Pointer(Heap(address, self.hoisted(Op("block", (address,), INDEX), "block")))

    def _window(self, base: Root | Local | Heap, element: ScalarType) -> Window:
        size = element.bits // 8
        if isinstance(base, Local):
            return base.windows.get(element) or self.refuse(
                f"it views `{base.name}` as another type"
            )
        if isinstance(base, Root):
            if element not in base.windows:
                array, known = flat_array(base.name, element), base.variable.type.size
                extent: Expr = const(known // size) if known and not base.path else Extent(array, 0)
                origin = Var("origin", INDEX) if base.path else ZERO
                base.windows[element] = Window(array, origin, extent)
            return base.windows[element]

        def in_elements(address: Expr, up: int = 0) -> Expr:
            bits = const(size.bit_length() - 1, I64)
            return make.cast(make.op("shr", make.add(address, const(up, I64)), bits), INDEX)

        region, entry = self.region, make.mul(base.block, const(4))
        start, length = (
            self.hoisted(Load(region.blocks, (make.add(entry, const(at)),))) for at in (0, 1)
        )
        first = in_elements(start, size - 1)
        is_aligned = make.equal(make.op("and", base.address, const(size - 1, I64)), const(0, I64))
        extent = make.select(
            is_aligned, make.sub(in_elements(make.add(start, length)), first), ZERO
        )
        return Window(
            region.heaps.setdefault(element, flat_array("heap", element)),
            self.hoisted(make.sub(in_elements(base.address), first), "origin"),
            self.hoisted(make.op("max", extent, ZERO), "extent"),
            in_elements(Load(region.places, (entry,)), size - 1),
        )

    def element(self, pointer: Pointer, type: ScalarType) -> tuple[Load, Window, Expr]:
        """Checks it. Also gives its index within the block."""
        window, size = self._window(pointer.base, type), type.bits // 8
        offset = pointer.offset.divided(size)
        if offset is None:
            bytes = self.let(pointer.offset.expr)
            is_aligned = make.equal(make.op("mod", bytes, const(size)), ZERO)
            self.check(is_aligned, "this access is not aligned")
            offset = Linear.of(self.let(make.op("floordiv", bytes, const(size))))
        moving = Linear(offset.terms).plus(Linear.of(window.origin))
        start = self.hoisted(moving.expr, "at")
        if not self._is_within(moving.plus(offset.constant), window.extent):
            self._check_range(start, offset.constant, window.extent, pointer)
        index = make.add(start, const(offset.constant))
        return Load(window.array, (make.add(window.shift, index),)), window, index

    def _is_within(self, index: Linear, extent: Expr) -> bool:
        low = high = index.constant
        for term, factor in index.terms:
            if term not in self.ranges:
                return False
            ends = [factor * end for end in self.ranges[term]]
            low, high = low + min(ends), high + max(ends)
        return 0 <= low <= high < (make.integer_of(extent) or 0)

    def _check_range(self, start: Expr, offset: int, extent: Expr, pointer: Pointer) -> None:
        """Accesses of one line, or of a straight run of lines, share a check."""
        key, scope, base = (start, extent), self.scopes[-1], pointer.base
        spans = (outer.checked[key] for outer in self.scopes if key in outer.checked)
        if any(low <= offset <= high for low, high in spans):
            return
        low, high = scope.checked[key] if key in scope.open_checks else (offset, offset)
        low, high = scope.checked[key] = min(low, offset), max(high, offset)
        holds = make.all_of(
            make.at_most(const(-low), start), make.less(start, make.sub(extent, const(high)))
        )
        if key in scope.open_checks:
            first = scope.body[scope.open_checks[key]]
            assert isinstance(first, Check)
            scope.body[scope.open_checks[key]] = Check(holds, first.outcome, (), first.span)
        elif holds != make.TRUE:
            scope.open_checks[key] = len(scope.body)
            if isinstance(base, Heap):
                self.check(holds, _UNKNOWN.format(what="the block that its pointer leads to"))
            elif isinstance(base, Root) and base.path:
                self.check(holds, _UNKNOWN.format(what=f"what `{base.name}` points at"))
            else:
                self.check(holds, f"this reaches outside `{base.name}`")

    # --- Values ---

    def load(self, pointer: Pointer, type: Type, name: str = "") -> Value:
        if type.is_aggregate:
            return pointer
        if type.kind != "pointer":
            value = self.let(self.element(pointer, self.element_type(type))[0])
            return make.cast(value, self.number_type(type))
        base, is_steady = pointer.base, not self.lessons.stores_pointers
        if isinstance(base, Root) and is_steady and not pointer.offset.terms:
            path = (*base.path, pointer.offset.constant)
            return self.root(base.variable, path, f"{base.name}{name}")
        load, window, index = self.element(pointer, POINTER)
        if isinstance(base, Root):
            base.is_deep = True
        if isinstance(base, Local) or not is_steady:
            return self.at_address(self.let(make.cast(load, I64), "address"))
        # In this form it can be read ahead of its check, and so outside of inner loops.
        is_inside = make.less(make.cast(index, U64), make.cast(window.extent, U64))
        safe = Load(load.array, (make.select(is_inside, load.indices[0], window.shift),))
        return self.at_address(self.hoisted(make.cast(safe, I64), "address"))

    def stored(self, pointer: Pointer, type: Type, value: Value) -> Expr:
        """The value as memory holds it."""
        if isinstance(value, Pointer):
            self.lessons.stores_pointers |= not isinstance(pointer.base, Local)
            value = self.escaped(value).address
        return make.cast(value, self.element_type(type))

    def store(self, pointer: Pointer, type: Type, value: Value) -> None:
        if type.is_aggregate:
            assert isinstance(value, Pointer)
            source = value
            self.for_parts(
                type,
                lambda at, part: self.store(
                    pointer.plus(at), part, self.load(source.plus(at), part)
                ),
                Linear(),
            )
            return
        bits = self.stored(pointer, type, value)
        place = self.element(pointer, bits.type)[0]
        self.emit(Store(place.array, place.indices, make.cast(bits, place.type), self.span))

    def clear(self, pointer: Pointer, type: Type) -> None:
        def zero(at: Linear, part: Type) -> None:
            value = NULL if part.kind == "pointer" else const(0, self.number_type(part))
            self.store(pointer.plus(at), part, value)

        self.for_parts(type, zero, Linear())

    def for_parts(self, type: Type, action: Callable[[Linear, Type], None], start: Linear) -> None:
        """For the offset and the type of each number and pointer in it."""
        if type.record:
            for member in type.record.layout.fields:
                if member.overlaps:
                    self.refuse("it copies a union or a bit field")
                self.for_parts(member.type, action, start.plus(member.offset))
        elif type.kind == "array":
            if type.target.kind == "array" and not type.target.size:
                self.refuse("it copies an array of variable-length arrays")
            count = self.size_of(type).divided(type.target.size) or Linear()
            self.for_each(count, type.target, action, start)
        else:
            action(start, type)

    def for_each(
        self, count: Linear, type: Type, action: Callable[[Linear, Type], None], start: Linear
    ) -> None:
        if not count.terms and count.constant <= _LONGEST_UNROLLED:
            for at in range(count.constant):
                self.for_parts(type, action, start.plus(at * type.size))
            return
        with self.nested(index := Var("i", INDEX)) as body:
            if not count.terms:
                self.ranges[index] = 0, count.constant - 1
            self.for_parts(type, action, start.plus(Linear.of(index), type.size))
        self.emit(Loop(index, ZERO, count.expr, tuple(body), self.span))
