"""HTML in which every string is text unless this module made it.

Styles are inline and name no text or ground colour, so they follow the notebook's theme.
"""

import html
from collections.abc import Collection, Iterable, Sequence

from langgraph_context.display.text import printable

RULE = "1px solid rgba(128,128,128,.3)"
TINT = "rgba(128,128,128,.14)"

_MOST_ROWS = 100
_CELL = f"padding:4px 16px 4px 0;vertical-align:top;border:0;border-bottom:{RULE};max-width:none"


class Html(str):
    """Markup that is not to be escaped again."""


def tag(name: str, *children: object, **attributes: str) -> Html:
    """Make an element. Children that are None are left out."""
    named = "".join(f' {key.rstrip("_")}="{_escaped(value)}"' for key, value in attributes.items())
    inner = "".join(_escaped(child) for child in children if child is not None)
    return Html(f"<{name}{named}>{inner}</{name}>")


def card(title: str, subtitle: str, *children: object) -> Html:
    heading = tag("div", tag("strong", title), " ", muted(subtitle), style="margin-bottom:8px")
    return tag(
        "div",
        heading,
        *children,
        # Jupyter would otherwise typeset what stands between two dollar signs.
        class_="tex2jax_ignore mathjax_ignore",
        style=f"max-width:860px;margin:4px 0;padding:12px 16px;border:{RULE};border-radius:8px;"
        "font:13px/1.5 system-ui,sans-serif;overflow-wrap:anywhere;text-align:left",
    )


def muted(text: object) -> Html:
    return tag("span", text, style="opacity:.7")


def swatch(colour: str, *label: object) -> Html:
    square = "display:inline-block;width:10px;height:10px;margin-right:6px;border-radius:2px"
    mark = tag("span", style=f"{square};background:{colour}")
    return tag("span", mark, *label, style="white-space:nowrap")


def verbatim(text: str) -> Html:
    return tag("div", text, dir="auto", style="white-space:pre-wrap")


def callout(colour: str, label: str, text: str) -> Html:
    style = f"margin-top:8px;padding:4px 10px;border-left:3px solid {colour};background:{TINT}"
    return tag("div", tag("strong", label), " ", text, style=style)


def folded(label: str, *children: object) -> Html:
    summary = tag("summary", label, style="cursor:pointer;display:list-item")
    body = tag("div", *children, style="margin:4px 0 4px 16px")
    return tag("details", summary, body, style="margin-top:6px")


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    wide: Collection[int],
    right: Collection[int] = (),
) -> Html:
    """Make a table in which only the `wide` columns wrap. The middle of a long one is left out."""

    def row(kind: str, values: Sequence[object]) -> Html:
        cells = (
            tag(
                kind,
                f"{value:,}" if type(value) is int else value,
                style=f"{_CELL};text-align:{'right' if at in right else 'left'};"
                + ("white-space:normal" if at in wide else "white-space:nowrap;width:1%"),
            )
            for at, value in enumerate(values)
        )
        return tag("tr", *cells, style="background:none")

    listed, half = list(rows), _MOST_ROWS // 2
    if (hidden := len(listed) - _MOST_ROWS) > 0:
        gap = muted(f"{hidden:,} more not shown")
        listed[half:-half] = [[gap if at == min(wide) else "" for at in range(len(columns))]]
    return tag(
        "table",
        tag("thead", row("th", columns), style="border:0") if any(columns) else None,
        tag("tbody", *(row("td", values) for values in listed)),
        style="width:100%;margin:8px 0 0;border-collapse:collapse;table-layout:auto;"
        "font:inherit;color:inherit",
    )


def _escaped(value: object) -> str:
    return value if isinstance(value, Html) else html.escape(printable(str(value)))
