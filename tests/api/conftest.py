from tests.runtime.conftest import compiler

__all__ = ["compiler"]
