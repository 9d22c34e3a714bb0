"""The intermediate representation. Start with `nodes.py`."""
