"""The workloads, one module per field.

To add one, write the function and a maker of its arguments in any module here, and list them in
that module's `WORKLOADS`. The suite and the tests find it from there.
"""

import importlib
import pkgutil

from benchmarks.workload import Workload


def all_workloads() -> list[Workload]:
    fields = pkgutil.iter_modules(__path__, prefix=f"{__name__}.")
    return [w for field in fields for w in importlib.import_module(field.name).WORKLOADS]
