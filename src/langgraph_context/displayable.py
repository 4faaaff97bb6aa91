"""Lets values show themselves in a notebook, without depending on the code that draws them."""

import importlib
from typing import TypeVar

T = TypeVar("T")


class Displayable:
    __slots__ = ()

    def _repr_html_(self) -> str | None:
        html: str | None = importlib.import_module("langgraph_context.display.html").html_of(self)
        return html


class Listing(Displayable, list[T]):
    """A list that a notebook shows as a table."""
