from tests.runtime.conftest import compiler, run_script

__all__ = ["compiler", "run_script"]
