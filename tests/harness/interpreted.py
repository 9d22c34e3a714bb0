"""Compile a function, verify the IR after every pass, and interpret one stage of it."""

import inspect
from typing import NamedTuple

from offloom.ir import interpreter
from offloom.ir.nodes import DECLINED, Function
from offloom.ir.verifier import InvalidIR, verify
from offloom.support.boundary import Manifest, Options, Speculation
from offloom.target.cpu import Cpu
from tests.harness.host import Host, reach

CPU = Cpu(
    vector_bytes=16,
    has_fma=True,
    vector_functions=frozenset(
        name + suffix for name in ("exp", "log", "sin", "cos", "pow") for suffix in ("", "f")
    ),
    compiler="gcc",
    threaded=True,
    has_streaming_stores=True,
)
"""Fixed, so that the IR is the same on every machine."""


def interpret(function, *arguments, stage="frontend", speculate=True, keywords=None, **options):
    """Does what `ol.jit(**options)(function)(*arguments, **keywords)` does."""
    interpreted = Interpreted(function, speculate=speculate, **options)
    return interpreted.at(stage)(*arguments, **(keywords or {}))


class Version(NamedTuple):
    manifest: Manifest
    speculative: bool
    stages: list[tuple[str, Function]]

    def function_at(self, stage):
        if stage == "lowered":
            stage = -1
        return self.stages[stage][1] if isinstance(stage, int) else dict(self.stages)[stage]


class Interpreted:
    """Keeps its compiled versions between calls, so that later arguments meet earlier guards."""

    def __init__(self, function, speculate=True, threads=3, **options):
        self.function = getattr(function, "py_func", function)
        self.speculate = speculate
        self.threads = threads
        self.options = Options(**options)
        self.versions = []
        self.last_run = None

    def at(self, stage):
        """The function as of "frontend", "lowered", or the pass with this name or position."""
        return lambda *arguments, **keywords: self._call(stage, self._bound(arguments, keywords))

    def version_for(self, *arguments):
        """The compiled version that a call would try first."""
        return self._version_for(self._bound(arguments, {}), self.speculate)[0]

    def _bound(self, arguments, keywords):
        signature = inspect.signature(self.function, follow_wrapped=False)
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        names = self.function.__code__.co_varnames[: len(bound.arguments)]
        return tuple(bound.arguments[name] for name in names)

    def _call(self, stage, arguments):
        for speculative in [True, False] if self.speculate else [False]:
            self.last_run, registers = self._version_for(arguments, speculative)
            host = Host(self.last_run.manifest, registers)
            outcome, values = interpreter.run(
                self.last_run.function_at(stage),
                host.parameters(),
                host.call,
                self.threads,
                flattened=stage not in ("frontend", 0),
            )
            if outcome != DECLINED:
                return host.finish(outcome, values)
        raise InvalidIR("the general version declines its arguments")

    def _version_for(self, arguments, speculative):
        for version in self.versions:
            if version.speculative == speculative:
                registers = reach(version.manifest, self.function, arguments)
                if registers is not None:
                    return version, registers
        version = self._compile(arguments, speculative)
        registers = reach(version.manifest, self.function, arguments)
        if registers is None:
            raise InvalidIR("the manifest does not describe the call that it was made for")
        self.versions.append(version)
        return version, registers

    def _compile(self, arguments, speculative):
        # Imported late, as `ol.jit` does, so that importing the harness loads no compiler.
        from offloom.driver.compiler import compile_function

        stages = []

        def observe(name, function):
            try:
                verify(function)
            except InvalidIR as error:
                error.add_note(f"after the pass {name!r}")
                raise
            stages.append((name, function))

        speculation = Speculation.EXTENTS if speculative else Speculation.NONE
        compiled = compile_function(
            self.function, arguments, self.options, CPU, speculation, observe=observe
        )
        return Version(compiled.manifest, speculative, stages)
