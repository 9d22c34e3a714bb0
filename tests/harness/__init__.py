"""Run Python functions through the IR interpreter, as `ol.jit` runs them through C."""

from tests.harness.interpreted import CPU, Interpreted, interpret
from tests.harness.structure import compiled, numbers

__all__ = ["CPU", "Interpreted", "compiled", "interpret", "numbers"]
