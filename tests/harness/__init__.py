"""Run Python functions through the IR interpreter, as `ol.jit` runs them through C."""

from tests.harness.interpreted import CPU, Interpreted, interpret

__all__ = ["CPU", "Interpreted", "interpret"]
