"""Make a failing program smaller.

Hypothesis cannot do it: a smaller seed gives an unrelated program, and every try is a compilation.
"""

import ast
import re


def reduce(program, difference, differs):
    """Leaves out what it can while `differs(program)` gives a difference of the same engine."""
    for part in ("calls", "results", "paragraphs", "results"):
        for position in reversed(range(len(getattr(program, part)))):
            found = differs(smaller := _without(program, part, position))
            if found and found.engine == difference.engine:
                program, difference = smaller, found
    return program, difference


def _without(program, part, position):
    items = getattr(program, part)
    program = program._replace(**{part: items[:position] + items[position + 1 :]})
    if part != "paragraphs":
        return program
    given = {variable.name for variable in program.signature.inputs}
    gone = _assigned([items[position]]) - _assigned(program.paragraphs) - given
    kept = [item for item in program.results if gone.isdisjoint(re.findall(r"\w+", item.text))]
    return program._replace(results=kept)


def _assigned(paragraphs):
    tree = ast.parse("\n".join(line for paragraph in paragraphs for line in paragraph))
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}
