"""`offloom cc`. Start with `steps.py`."""
