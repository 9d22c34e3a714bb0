"""`@dim` and `@dimOrder`: turn `x(i, j)` into a subscript."""

from __future__ import annotations

from typing import NamedTuple

from offloom.frontend.c.sources import Source
from offloom.frontend.okl.tokens import Token, closing, nesting, on_one_line, refuse, split

_BEFORE_A_NAME = ("*", "&", "const", "volatile", "restrict", "__restrict__")


class _Shape(NamedTuple):
    dims: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    is_type: bool = False


def with_subscripts(tokens: list[Token], source: Source) -> list[Token]:
    has_dims = any(token.text == "dim" for token in tokens)
    return _Dimensions(source).rewritten(tokens) if has_dims else tokens


class _Dimensions:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.scopes: list[dict[str, _Shape]] = [{}]

    def _shape(self, name: str) -> _Shape:
        return next((scope[name] for scope in reversed(self.scopes) if name in scope), _Shape())

    def rewritten(self, tokens: list[Token]) -> list[Token]:
        result: list[Token] = []
        at, parentheses, parameters = 0, 0, dict[str, _Shape]()
        while at < len(tokens):
            token, shape = tokens[at], self._shape(tokens[at].text)
            following = tokens[at + 1].text if at + 1 < len(tokens) else ""
            scope = parameters if parentheses else self.scopes[-1]
            if token.text == "@" and following in ("dim", "dimOrder"):
                self._attribute(tokens, at, scope, bool(parentheses))
            elif shape.is_type:
                for name in _declared(tokens, at + 1, bool(parentheses)):
                    scope[name] = shape._replace(is_type=tokens[at - 1].text == "typedef")
            elif shape.dims and following == "(" and tokens[at - 1].text not in ("@", "."):
                end = closing(tokens, at + 1)
                result += (token, *self._subscript(token, shape, tokens[at + 1 : end + 1]))
                at = end + 1
                continue
            elif token.text in ("(", ")"):
                parentheses += nesting(token)
            elif token.text == "{":
                self.scopes.append(parameters)
            elif token.text == "}" and self.scopes[1:]:
                self.scopes.pop()
            if token.text in ("{", ";") and not parentheses:
                parameters = {}
            result.append(token)
            at += 1
        return result

    def _attribute(
        self, tokens: list[Token], at: int, scope: dict[str, _Shape], is_parameter: bool
    ) -> None:
        name, end = tokens[at + 1].text, closing(tokens, at + 2)
        if tokens[at + 2].text != "(" or end == at + 3:
            refuse(self.source, tokens[at], f"@{name} needs arguments")
        values = tuple(map(on_one_line, split(tokens[at + 3 : end])))
        start = at
        depth = 0
        while start and (depth or tokens[start - 1].text not in (";", "{", "}", "(", ",")):
            start -= 1
            depth += nesting(tokens[start])
        follows = _declared(tokens[start:at], 0, is_parameter=True)
        is_last = tokens[_past_attributes(tokens, at)].text in (";", ",", ")", "=")
        is_type = any(token.text == "typedef" for token in tokens[start:at])
        for variable in follows if is_last else _declared(tokens, at, is_parameter):
            known = scope.get(variable, _Shape(is_type=is_type))
            scope[variable] = (
                known._replace(dims=values) if name == "dim" else known._replace(order=values)
            )

    def _subscript(self, name: Token, shape: _Shape, call: list[Token]) -> list[Token]:
        indices = [self.rewritten(part) for part in split(call[1:-1])]
        axes = [str(axis) for axis in range(len(shape.dims))]
        if len(indices) != len(axes):
            refuse(self.source, name, f"`{name.text}` has {len(axes)} dimensions")
        if sorted(shape.order or axes) != sorted(axes):
            refuse(self.source, name, f"the @dimOrder of `{name.text}` must list {', '.join(axes)}")
        *first, last = map(int, shape.order or axes)
        result = [Token("[", call[0].space)]
        for axis in first:
            scale = Token(f" + ({shape.dims[axis]}) * ")
            result += (Token("("), *indices[axis], Token(")"), scale, Token("("))
        result += (*indices[last], *(Token(")") for _ in first), Token("]", call[-1].space))
        return result


def _past_attributes(tokens: list[Token], at: int) -> int:
    while at + 2 < len(tokens) and tokens[at].text == "@":
        at = closing(tokens, at + 2) + 1 if tokens[at + 2].text == "(" else at + 2
    return min(at, len(tokens) - 1)


def _declared(tokens: list[Token], at: int, is_parameter: bool) -> list[str]:
    """The names in the rest of a declaration: the last word of each part before any `=`."""
    names, name, is_value = list[str](), "", False
    while at < len(tokens) and tokens[at].text not in (";", ")", "}"):
        token = tokens[at]
        if token.text == "@":
            at = max(_past_attributes(tokens, at), at + 2)
            continue
        if token.text == "(" and not is_value:
            return names  # It is a function.
        if token.text == ",":
            if is_parameter:
                break
            names, name, is_value = [*names, name], "", False
        is_value |= token.text == "="
        if token.is_name and not is_value and token.text not in _BEFORE_A_NAME:
            name = token.text
        at = closing(tokens, at) + 1 if nesting(token) > 0 else at + 1
    return [*names, name] if name else names
