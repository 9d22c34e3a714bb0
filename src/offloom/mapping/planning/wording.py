"""Put planned items into words: the lines for each gap, and the clauses for each kernel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from offloom.frontend.c.syntax import Gap, Pragma
from offloom.mapping.naming.names import Formula
from offloom.mapping.planning.plan import Item, Plan, stronger
from offloom.mapping.trace import MapKind, Point

_NAMES = {"enter": "target enter data", "update": "target update", "exit": "target exit data"}
_KINDS = ("to", "tofrom", "from", "alloc", "release", "delete")
"""In the order that makes two names for one array safe."""


class Line(NamedTuple):
    depth: int
    text: str
    clauses: tuple[str, ...] = ()


class Wording:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.names = plan, plan.speller.names
        self.at: dict[Gap | Pragma, list[Item]] = defaultdict(list)
        for item in plan.items.values():
            self.at[item.key.site].append(item)
        for items in self.at.values():
            items.sort(key=lambda item: (item.order(), item.move.storage.born, item.key.text))
        self._enclosing = self._pair_up()

    def _pair_up(self) -> dict[Gap, list[tuple[MapKind, Item]]]:
        """What is entered before a statement and left after it becomes one `target data`."""
        pairs = defaultdict(list)
        ends = {
            (site.source, site.statement): site
            for site in self.at
            if isinstance(site, Gap) and site.is_after
        }
        for gap in [site for site in self.at if isinstance(site, Gap) and not site.is_after]:
            if not (end := ends.get((gap.source, gap.statement))):
                continue
            both = [*self.at[gap], *self.at[end]]
            # clang 19 generates broken code for `?:` in the clauses of `target data`.
            is_plain = {
                item: item.is_structured
                and "?" not in item.spelling.text(self.names)
                and self._is_direct(item)
                and not (item.attaches or item.spelling.loops)
                for item in both
            }
            barred = {f for item in both if not is_plain[item] for f in self.plan.families(item)}
            for item in [item for item in self.at[gap] if item.key.phase == "enter"]:
                last = self.plan.items.get(item.key._replace(site=end, phase="exit"))
                if last and barred.isdisjoint(self.plan.families(item)):
                    pairs[gap].append((stronger(item.kind, last.kind), item))
                    self.at[gap].remove(item)
                    self.at[end].remove(last)
        return pairs

    def _is_direct(self, item: Item) -> bool:
        """If not, its pointer is copied to a local variable, and that is named."""
        path = item.spelling.path
        is_stored = item.spelling.length and any(move.cell for _, move, _ in item.meanings)
        # Naming a stored pointer maps what holds it too. LLVM 19 even updates an entry of a table
        # along with its row, and can deadlock on that.
        is_entry = bool(path.steps) and isinstance(path.steps[-1], Formula)
        is_harmless = not is_entry if item.key.phase == "update" else item.attaches
        return not path.has_call and (is_harmless or not is_stored)

    def clauses(
        self, items: Sequence[tuple[MapKind, str]], is_update: bool = False
    ) -> tuple[str, ...]:
        lists = ((kind, ", ".join(text for own, text in items if own == kind)) for kind in _KINDS)
        return tuple(
            f"{kind}({texts})" if is_update else f"map({kind}: {texts})"
            for kind, texts in lists
            if texts
        )

    def on_kernel(self, pragma: Pragma) -> list[tuple[MapKind, str]]:
        return [(item.kind, item.spelling.text(self.names)) for item in self.at.get(pragma, ())]

    def _extras(self, item: Item) -> tuple[str, ...]:
        named = zip(("device", "if"), item.where, strict=True)
        return tuple(f"{name}({self._bare(formula)})" for name, formula in named if formula)

    def _bare(self, formula: Formula) -> str:
        return formula.text(self.names).removesuffix(" != 0")

    def lines(self, gap: Gap) -> list[Line]:
        found: list[Line] = []
        for _, group in groupby(self.at[gap], Item.order):
            by_form: dict[tuple[object, ...], list[Item]] = defaultdict(list)
            for item in group:
                loops = tuple(
                    (counter, self._bare(a), self._bare(b)) for counter, a, b in item.spelling.loops
                )
                by_form[self._extras(item), loops].append(item)
            for items in by_form.values():
                found += self._block(items)
        by_extras: dict[tuple[str, ...], list[tuple[MapKind, str]]] = defaultdict(list)
        for kind, item in self._enclosing.get(gap, ()):
            by_extras[self._extras(item)].append((kind, item.spelling.text(self.names)))
        for extras, items_there in by_extras.items():
            found.append(Line(0, "#pragma omp target data", (*self.clauses(items_there), *extras)))
        return found

    def _block(self, items: list[Item]) -> Iterator[Line]:
        """For items of one phase, with the same loops and the same other clauses."""
        first, loops = items[0], items[0].spelling.loops
        point = first.meanings[0][0]
        assert isinstance(point, Point) and point.frame.definition
        is_cpp, taken = point.frame.definition.is_cpp, set(self.plan.speller.scope(point).roots)
        declarations, spelt = [], []
        for item in items:
            path, name = item.spelling.path, None
            if not self._is_direct(item):
                words = [path.root, *(s.strip("()") for s in path.steps if isinstance(s, str))]
                name = "_".join(words[-2:]).replace("::", "_")
                while name in taken:
                    name += "_" if name.endswith("_data") else "_data"
                taken.add(name)
                text = path.text(self.names)
                declarations.append(
                    f"auto *{name} = {text};"
                    if is_cpp
                    else f"__typeof__(*{text}) *{name} = {text};"
                )
            spelt.append((item, name or path.root, item.spelling.text(self.names, name)))
        for depth, (counter, start, stop) in enumerate(loops):
            index = self.names[counter]
            limit = self._bare(stop)
            # An unsigned limit would draw a warning.
            limit = limit if all(p.type.is_signed for _, p in stop.paths) else f"(long)({limit})"
            yield Line(
                depth,
                f"for (long {index} = {self._bare(start)}; {index} < {limit}; {index}++) {{",
            )
        depth = len(loops) or int(bool(declarations))
        if declarations and not loops:
            yield Line(0, "{")
        yield from (Line(depth, declaration) for declaration in declarations)
        while spelt:
            # A directive may name each variable only once.
            batch = list(
                {root: (item, root, text) for item, root, text in reversed(spelt)}.values()
            )[::-1]
            spelt = [entry for entry in spelt if entry not in batch]
            clauses = self.clauses(
                [(item.kind, text) for item, _, text in batch], first.key.phase == "update"
            )
            yield Line(
                depth, f"#pragma omp {_NAMES[first.key.phase]}", (*clauses, *self._extras(first))
            )
        yield from (Line(level, "}") for level in reversed(range(depth)))
