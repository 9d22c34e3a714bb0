"""`map` and `check`, from the files' names to the results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from offloom.frontend.c.commands import Command
from offloom.frontend.c.program import Program
from offloom.frontend.c.sources import Location, Source
from offloom.mapping.edits import edited
from offloom.mapping.families import Model
from offloom.mapping.findings import report_on
from offloom.mapping.moves import written
from offloom.mapping.planner import Note, Planner
from offloom.mapping.tracing.roots import trace_program
from offloom.mapping.validity import simulate
from offloom.mapping.wording import Wording
from offloom.profile.report import Report
from offloom.support.diagnostics import CompileError

_MOST_ROUNDS = 4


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
        planner = Planner(model)
        planner.run()
        notes += planner.notes if not round else []
        changes = {
            s.path: text
            for s, text in edited(Wording(planner.plan), planner.dropped).items()
            if text != s.data
        }
        if not changes:
            break
        texts |= changes
        model = _read_back(commands, texts, planner)
        # The sections that were just written give extents that were not known before.
        if all(s.extent is not None for f in planner.replaced for s in (*f.members, *f.choices)):
            break
    sources = program.parser.sources
    return Mapping(
        given,
        {sources[path]: text for path, text in texts.items()},
        sorted(set(notes), key=_in_order),
    )


def _read_back(commands: Sequence[Command], texts: dict[str, bytes], planner: Planner) -> Model:
    """The edited text itself must compile, and be proved as the plan was."""
    advice = "Map it yourself: a mapping that is right is kept."
    try:
        model = _model(Program(commands, texts))
    except CompileError as error:
        raise CompileError(
            f"the mapped program would not compile:\n{error}", advice=advice
        ) from None
    excused = {s.name for f in planner.model.families if f not in planner.proved for s in f.members}
    for family in model.families:
        is_excused = any(storage.name in excused for storage in family.members)
        if not (is_excused or simulate(family, written(family)).is_proved):
            own = (
                f
                for f in planner.proved
                if f.kernels and f.members[0].name == family.members[0].name
            )
            where = next((f.kernels[0].location.span for f in own), None)
            raise CompileError(
                f"the mapping of `{family.name}` could not be proved right", where, advice
            )
    return model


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
