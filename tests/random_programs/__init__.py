"""Random programs, run undecorated, in the IR interpreter and compiled, and then compared.

The comparison is bit for bit, so programs stay clear of what the promise leaves open:

- Float sums that may be reordered have small whole terms ("tame"), unless `exact=True`.
- Rounded functions, and variables whose type depends on the run, only feed the result.
- Python's integers have a known bound, except in a result that may overflow.
- A program can raise one class of exception at most (its "hazard").
- What NumPy leaves to the platform is avoided: which zero `max` picks, a NaN's sign, float to
  integer casts out of range, and 1-D assignments between overlapping views of unequal stride.

`python -m tests.random_programs --help` runs long trials and replays their failures.
"""
