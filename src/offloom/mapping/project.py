"""`map` and `check`, from the files' names to the results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from offloom.frontend.c.commands import Command
from offloom.frontend.c.program import Program
from offloom.frontend.c.sources import Location, Source
from offloom.mapping.checking.findings import report_on
from offloom.mapping.families import Family, Model
from offloom.mapping.moves import written
from offloom.mapping.planning.edits import edited
from offloom.mapping.planning.planner import Note, Planner, is_cheaper
from offloom.mapping.planning.wording import Wording
from offloom.mapping.tracing.roots import trace_program
from offloom.mapping.validity.simulation import simulate
from offloom.profiling.report import Report
from offloom.support.diagnostics import CompileError

_MOST_ROUNDS = 4
_BY_HAND = "Map it yourself: a mapping that is right is kept."


class Mapping(NamedTuple):
    given: list[Source]
    texts: dict[Source, bytes]
    """Of the files that change."""
    notes: list[Note]


def map_program(commands: Sequence[Command]) -> Mapping:
    program = Program(commands)
    given = [program.parser.sources[command.path] for command in commands]
    if program.declares("unified_shared_memory"):
        note = Note(
            Location(given[0], 0, ""), "with `unified_shared_memory`, nothing needs mapping"
        )
        return Mapping(given, {}, [note])
    model = _model(program)
    notes, texts = unreached(model), dict[str, bytes]()
    for round in range(_MOST_ROUNDS):
        planner, texts, edited_model = _edit(commands, model, texts)
        notes += planner.notes if not round else []
        # New lines give new places and extents, which may allow a better plan.
        if edited_model is model:
            break
        model = edited_model
    sources = program.parser.sources
    return Mapping(
        given,
        {sources[path]: text for path, text in texts.items()},
        sorted(set(notes), key=_in_order),
    )


def _edit(
    commands: Sequence[Command], model: Model, texts: dict[str, bytes]
) -> tuple[Planner, dict[str, bytes], Model]:
    """The edited text itself must compile, and be proved as the plan was."""
    plain: set[str] = set()
    while True:
        planner = Planner(model, plain)
        planner.run()
        edits = edited(Wording(planner.plan), planner.dropped).items()
        changed = texts | {source.path: text for source, text in edits if text != source.data}
        if changed == texts:
            return planner, texts, model
        try:
            result = _model(Program(commands, changed))
        except CompileError as error:
            problem = f"the mapped program would not compile:\n{error}"
            raise CompileError(problem, advice=_BY_HAND) from None
        verdicts = {family: simulate(family, written(family)) for family in result.families}
        unproved = _names(family for family, verdict in verdicts.items() if not verdict.is_proved)
        unproved -= _names(family for family in model.families if family not in planner.proved)
        if not unproved:
            old, new = (sum(v.cost for v in own.values()) for own in (planner.old, verdicts))
            is_mended = any(not planner.old[family].is_proved for family in planner.proved)
            is_better = is_mended or is_cheaper(new, old)
            return (planner, changed, result) if is_better else (planner, texts, model)
        if unproved <= plain:
            family = next((f for f in model.families if f.kernels and _names([f]) & unproved), None)
            where = family.kernels[0].location.span if family else None
            raise CompileError(
                f"the mapping of `{min(unproved)}` could not be proved", where, _BY_HAND
            )
        plain |= unproved


def _names(families: Iterable[Family]) -> set[str]:
    return {storage.name for family in families for storage in family.members}


def check_program(commands: Sequence[Command]) -> tuple[Report, list[Note]]:
    program = Program(commands)
    if program.declares("unified_shared_memory"):
        return Report([], {}), []
    model = _model(program)
    return report_on(model), sorted(unreached(model), key=_in_order)


def _model(program: Program) -> Model:
    model = Model(trace_program(program))
    if unread := model.tracer.unread:
        raise CompileError("a clause with an `iterator` cannot be followed", unread[0].span)
    linked = [f for f in model.families if any(storage.holds for storage in f.members)]
    for family in linked if program.declares("mapper") else ():
        for storage in family.members:
            storage.pinned = (
                "the program declares a mapper",
                storage.location or model.root.location,
            )
            storage.is_open = True
    return model


def unreached(model: Model) -> list[Note]:
    missed = (
        w
        for d, w in model.tracer.program.parser.directives
        if d.is_kernel and w and d not in model.tracer.seen
    )
    return [
        Note(
            Location(w.source, w.start, ""),
            "with these flags and files this kernel never runs, so it was not looked at",
        )
        for w in missed
        if model.tracer.program.is_compiled(w)
    ]


def _in_order(note: Note) -> tuple[str, int, str]:
    return note.location.source.name, note.location.offset, note.text
