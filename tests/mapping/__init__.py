"""Mappings are judged by running them: `offload.py` is a strict device, `generator.py` the load.

`python -m tests.mapping --help` runs long trials.
"""
