"""Where each of C's variables lives: in a register, in the region's memory, or with the host."""

from __future__ import annotations

from math import gcd

from offloom.frontend.c.regions.interface import Length, Region, Surroundings
from offloom.frontend.c.regions.memory import Memory
from offloom.frontend.c.regions.scopes import Lessons
from offloom.frontend.c.regions.values import (
    Fixed,
    Heap,
    Linear,
    Local,
    Place,
    Pointer,
    Register,
    Value,
    parts_of,
)
from offloom.frontend.c.syntax import Type, Variable
from offloom.ir import make
from offloom.ir.nodes import Assign, Expr, Let, Var
from offloom.ir.types import I64, INDEX


class Variables(Memory):
    def __init__(self, region: Region, surroundings: Surroundings, lessons: Lessons) -> None:
        super().__init__(region, surroundings, lessons)
        self.frame: dict[Variable, Place] = {}
        self.threadprivate: dict[Variable, Place] = {}
        self.addressed: set[Variable] = set()
        self.lengths: dict[Type, Linear] = {}
        """The sizes of variable-length arrays."""
        self.forks = 0
        self.on_device: set[Variable] = set()
        """The scalars whose value is to be the device's."""

    def size_of(self, type: Type) -> Linear:
        if type.size:
            return Linear((), type.size)
        return self.lengths.get(type) or self.refuse(f"the size of `{type}` is not known here")

    def place_of(self, variable: Variable) -> Place:
        if place := self.frame.get(variable) or self.threadprivate.get(variable):
            return place
        if variable in self.surroundings.threadprivate and self.forks:
            self.refuse(f"`{variable}` is threadprivate, and no `copyin` names it")
        return self.hosts(variable)

    def hosts(self, variable: Variable) -> Place:
        region, type = self.region, variable.type
        self.measure(variable)
        if type.is_aggregate or variable in self.lessons.in_memory or variable in self.on_device:
            return self.root(variable, (), variable.name)
        if variable not in region.fixed:
            region.fixed.append(variable)
        if type.kind == "pointer":
            return Fixed(self.root(variable, (0,), variable.name), variable)
        number = Var(variable.name, self.number_type(type))
        return Fixed(region.numbers.setdefault(variable, number), variable)

    def measure(self, variable: Variable) -> None:
        """Has the host tell the lengths of the variable-length arrays in its type."""
        types = [variable.type]
        while types[-1].element:
            types.append(types[-1].target)
        for stars, type in reversed(list(enumerate(types))):
            if type.kind == "array" and not type.size and "[]" not in type.spelling:
                length = Length(variable, stars, type.target.size)
                count = self.region.lengths.setdefault(length, Var("length", INDEX))
                self.lengths.setdefault(type, Linear.of(count).times(self.size_of(type.target)))

    def declare(self, variable: Variable, key: object = None) -> Place:
        """The key tells a private copy from the others."""
        key = key or variable
        if (
            variable.type.is_aggregate
            or variable in self.addressed
            or key in self.lessons.in_memory
        ):
            return self.allocate(variable.name, variable.type)
        return self.register(key, variable.name, variable.type)

    def register(self, key: object, name: str, type: Type) -> Register:
        if type.kind != "pointer":
            types = [self.number_type(type)]
        else:
            types = [I64, INDEX] if key in self.lessons.wandering else [INDEX]
        parts = tuple(Var(name, own, mutable=True) for own in types)
        register = Register(key, parts, self.depth, self.forks)
        if type.kind == "pointer":
            register.unit = gcd(type.target.size, *(p.size for p in parts_of(type.target))) or 1
        for part in parts:
            self.emit(Let(part, None, self.span))
            self.registers[part] = register
        return register

    def read(self, place: Place, type: Type, name: str = "") -> Value:
        if isinstance(place, Pointer):
            return self.load(place, type, name)
        if isinstance(place, Fixed):
            return place.value
        if place not in self.known:
            first, *rest = (self.let(part, part.name) for part in place.parts)
            if type.kind != "pointer":
                self.known[place] = first
            elif place.base and not rest:
                self.known[place] = Pointer(place.base, Linear.of(first).times(place.unit))
            else:
                self.lessons.wandering.add(place.key)
                self.known[place] = Pointer(Heap(make.cast(first, I64), [first, *rest][-1]))
        return self.known[place]

    def write(self, place: Place, type: Type, value: Value) -> Value:
        if not isinstance(value, Pointer):
            value = self.let(value, place.parts[0].name if isinstance(place, Register) else "t")
        if isinstance(place, Pointer):
            self.store(place, type, value)
        elif isinstance(place, Fixed):
            self.lessons.in_memory.add(place.variable)
        else:
            if place.forks < self.forks:
                self.lessons.in_memory.add(place.key)
            parts = self._parts(place, value) if isinstance(value, Pointer) else (value,)
            for part, new in zip(place.parts, parts, strict=False):
                self.emit(Assign(part, new, self.span))
            self.known[place] = value
        return value

    def _parts(self, register: Register, pointer: Pointer) -> tuple[Expr, ...]:
        if len(register.parts) > 1:
            return self.escaped(pointer)
        base, offset = pointer.base, pointer.offset.divided(register.unit)
        if (
            isinstance(base, Heap)
            or offset is None
            or register.base not in (None, base)
            or (isinstance(base, Local) and base.depth > register.depth)
        ):
            self.lessons.wandering.add(register.key)
            return ()
        register.base = base
        return (offset.expr,)
