"""What the whole program shows: where its regions are, and which variables they can reach."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from offloom.driver.cc.accesses import Effects, inner_statements, own_expressions
from offloom.frontend.c import syntax
from offloom.frontend.c.declarations import Unit
from offloom.frontend.c.program import Program
from offloom.frontend.c.reader import Reader
from offloom.frontend.c.regions import usage
from offloom.frontend.c.regions.constructs import FORKS
from offloom.frontend.c.regions.values import Unsupported
from offloom.frontend.c.syntax import Definition, Expr, Function, Pragma, Stmt, Variable

_STARTING_THREADS = ("pthread_create", "thrd_create")
_JUMPING = ("longjmp", "_longjmp", "siglongjmp", "__longjmp_chk", "swapcontext")
_ALWAYS_LIBC = frozenset(
    """printf fprintf sprintf puts putchar scanf fscanf exit abort malloc calloc realloc free atoi
    atof strcmp strcpy strlen memcpy memset rand srand sqrt pow fabs exp log sin cos abs time
    gettimeofday""".split()
)
"""Old programs call these without their headers."""


def is_region(stmt: object) -> bool:
    return isinstance(stmt, Pragma) and (
        stmt.directive.is_kernel or stmt.directive.words[0] in FORKS
    )


def is_libc(function: Function) -> bool:
    is_known = function.name in _ALWAYS_LIBC or function.name.startswith(("omp_", "offloom_"))
    return function.origin == "c" or (is_known and not function.definition)


class Survey:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.definitions = {unit: list(_definitions(unit)) for unit in program.units}
        self.regions: list[Pragma] = []
        self.nested: set[Pragma] = set()
        """The `target` regions that are inside other constructs."""
        self.escaping: set[Variable] = set()
        self.mapped_scalars: set[Variable] = set()
        self.pointed_at: set[Function] = set()
        self.called: dict[str, Stmt] = {}
        self.has_offsets = False
        self.threadprivate = {v for v in program.globals if v.is_thread_local}
        self._note(Effects(*(variable.initial for variable in program.globals)))
        for unit, definitions in self.definitions.items():
            for _, definition in definitions:
                self._visit(definition.body, None)
            self.threadprivate.update(self._threadprivate_in(unit))
        named = (node for region in self.regions for node in usage.with_callees(region))
        self.shared = self.escaping | {n.variable for n in named if isinstance(n, syntax.Name)}
        """The variables that a kernel may use."""
        self.shared -= self.threadprivate
        self._reaching = self._find_reaching()
        self.reaches_region = cache(self._reaches_region)

    def _note(self, effects: Effects) -> None:
        self.escaping |= effects.escaping
        self.pointed_at |= effects.functions
        self.has_offsets |= effects.has_offsets

    def _visit(self, stmt: Stmt, construct: Pragma | None) -> None:
        effects = Effects(*own_expressions(stmt))
        if isinstance(stmt, Pragma):
            for operand in stmt.named("map", "to", "from", "extent"):
                effects.address(operand.first)
                if isinstance(name := operand.first, syntax.Name) and stmt.directive.moves_data:
                    self.mapped_scalars.add(name.variable)
            if is_region(stmt) and (construct is None or stmt.directive.is_kernel):
                self.regions.append(stmt)
                self.nested.update([stmt] if construct else [])
            construct = construct if stmt.directive.moves_data else construct or stmt
        self._note(effects)
        for call in effects.calls:
            if isinstance(call.callee, Function):
                self.called.setdefault(call.callee.name, stmt)
        for inner in (*effects.statements, *inner_statements(stmt)):
            self._visit(inner, construct)

    def _threadprivate_in(self, unit: Unit) -> Iterator[Variable]:
        source, directives = unit.parsed.sources[0], self.program.parser.directives
        own = (d for d, written in directives if written and written.source is source)
        listed = (d for d in own if d.words == ("threadprivate",))
        names = {item.text for directive in listed for c in directive.clauses for item in c.items}
        bodies = (definition.body for _, definition in self.definitions[unit]) if names else ()
        statics = (v for body in bodies for v in usage.declared_in(body) if v.is_static)
        variables = (*(variable for _, variable in unit.globals), *statics)
        return (variable for variable in variables if variable.name in names)

    # --- Which code may come to a region ---

    def _find_reaching(self) -> set[Function]:
        self._reaching = set()
        functions = [pair for own in self.definitions.values() for pair in own]
        count = -1
        while count < len(self._reaching):
            count = len(self._reaching)
            for function, definition in functions:
                if function not in self._reaching and self._reaches_region(definition.body):
                    self._reaching.add(function)
        return self._reaching

    def _reaches_region(self, root: Stmt | Expr) -> bool:
        """Or a directive that maps data."""
        has_callbacks = not self.pointed_at.isdisjoint(self._reaching)
        for node in usage.nodes_of(root):
            if isinstance(node, Pragma) and (is_region(node) or node.directive.moves_data):
                return True
            if isinstance(node, syntax.Call):
                callee = node.callee
                if not isinstance(callee, Function) or not (callee.definition or is_libc(callee)):
                    if has_callbacks:
                        return True
                elif callee in self._reaching or callee.name.startswith(("omp_target", "offloom_")):
                    return True
        return False

    def check(self, region: Pragma) -> None:
        """Raises `Unsupported` if the program around the region keeps it on the host."""
        span = region.location.span
        if region in self.nested:
            raise Unsupported(span, "it is inside a construct that runs there")
        for names, what in ((_STARTING_THREADS, "starts threads of its own"), (_JUMPING, "jumps")):
            if name := next((name for name in names if name in self.called), None):
                where = self.called[name].location.span
                raise Unsupported(where, f"the program {what} with `{name}`")
        for operand in region.named("copyin"):
            for other in self.regions:
                if operand.item.text not in (own.item.text for own in other.named("copyin")):
                    self._check_unread(operand.first, other)
        for variable in usage.named_in(region).keys() | self._globals_in(region):
            if not variable.is_defined and variable.name not in ("stdout", "stderr"):
                raise Unsupported(span, f"`{variable}` is in a file that offloom did not compile")

    def _globals_in(self, region: Pragma) -> set[Variable]:
        names = (node for node in usage.with_callees(region) if isinstance(node, syntax.Name))
        return {name.variable for name in names if name.variable.is_static}

    def _check_unread(self, name: Expr, region: Pragma) -> None:
        """Only the first thread's copy outlasts a region on the device."""
        statements = (node for node in usage.with_callees(region) if isinstance(node, Stmt))
        for stmt in statements:
            effects = Effects(*own_expressions(stmt))
            plain = {own.target for own in effects.assignments if not own.operator}
            read = {a.base for a in effects.accesses if a.lvalue not in plain} | effects.escaping
            if isinstance(name, syntax.Name) and name.variable in read:
                reason = f"another region reads the threads' copies of `{name.variable}`"
                raise Unsupported(stmt.location.span, reason)


def _definitions(unit: Unit) -> Iterator[tuple[Function, Definition]]:
    for cursor in unit.defined:
        function = unit.function(cursor)
        definition = function.definition
        if definition and definition.body.location.source is not unit.parsed.sources[0]:
            definition = Reader(unit, function.name).definition(cursor)  # It is `inline`.
        if definition:
            yield function, definition
