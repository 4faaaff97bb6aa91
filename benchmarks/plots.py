"""The plots of the docs, in one style. Figures are given as {contestant: {x: y}}."""

import contextlib
import itertools
from pathlib import Path

OUR_COLOURS = ("#1f6feb", "#8ab8f8")
PEER_COLOURS = ("#57606a", "#b08968", "#7fa58b", "#b8bec6", "#a58fb0")
PANEL_INCHES = (4.6, 3.6)

_STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.axisbelow": True,
    "grid.color": "#e6e8eb",
    # Text stays text, and ids are not random, so that the same figures give the same small file.
    "svg.fonttype": "none",
    "svg.hashsalt": "langgraph-context",
}


@contextlib.contextmanager
def figure(path, panels=1):
    """Yield a list of Axes side by side, then save them over one legend, as SVG or PNG."""
    # Here, so that matplotlib is no part of the memory that a benchmark measures.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    width, height = PANEL_INCHES
    with rc_context(_STYLE):
        drawing = Figure(
            (width * max(1.5, panels), height), facecolor="white", layout="constrained"
        )
        row = list(drawing.subplots(1, panels, squeeze=False)[0])
        yield row
        keys = {}
        for axes in row:
            handles, names = axes.get_legend_handles_labels()
            keys |= dict(zip(names, handles, strict=True))
        names = [name.replace("`", "") for name in keys]
        columns = len(keys) if sum(map(len, names)) < 55 * max(1.5, panels) else 2
        drawing.legend(
            keys.values(), names, loc="outside lower center", ncols=columns, frameon=False
        )
        undated = {"Date": None, "Creator": None} if Path(path).suffix == ".svg" else None
        drawing.savefig(path, metadata=undated)


def bars(axes, series, *, title, ylabel="", log=False, form="{:,.0f}"):
    """Draw a group of bars for each x, each bar under its value in the format `form`."""
    groups = list(dict.fromkeys(group for values in series.values() for group in values))
    width = 0.8 / len(series)
    for number, (name, colour) in enumerate(_colours(series)):
        places = [groups.index(group) - 0.4 + (number + 0.5) * width for group in series[name]]
        drawn = axes.bar(places, list(series[name].values()), width, label=name, color=colour)
        axes.bar_label(drawn, fmt=form, fontsize=8, padding=1)
    axes.set_xticks(range(len(groups)), groups)
    axes.tick_params(axis="x", length=0)
    _finish(axes, title, ylabel, log)


def lines(axes, series, *, title, xlabel="", ylabel="", log=False):
    """Draw a line for each contestant. An x may be the text of a number, as a key of JSON is."""
    for name, colour in _colours(series):
        points, ours = series[name], colour in OUR_COLOURS
        axes.plot(
            [float(x) for x in points],
            list(points.values()),
            label=name,
            color=colour,
            linewidth=2 if ours else 1.2,
            marker="o" if len(points) <= 12 else None,
            markersize=4,
            zorder=4 if colour == OUR_COLOURS[0] else 3 if ours else 2,
        )
    axes.set_xlabel(xlabel)
    axes.xaxis.set_major_formatter("{x:,.10g}")
    _finish(axes, title, ylabel, log)


def _colours(names):
    """A name that begins with the library's is ours."""
    ours, peers = itertools.cycle(OUR_COLOURS), itertools.cycle(PEER_COLOURS)
    return [(name, next(ours if name.startswith("langgraph-context") else peers)) for name in names]


def _finish(axes, title, ylabel, log):
    axes.set(title=title, ylabel=ylabel, yscale="log" if log else "linear")
    axes.margins(y=0.1)
    if not log:
        axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.yaxis.set_minor_formatter("")
    axes.grid(axis="y")
