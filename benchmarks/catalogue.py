"""Finds the benchmarks among this folder's modules.

A module has `measure([data, ]quick) -> results`, and may have `plot(results, path)`. One whose
parts run alone has `PARTS = {part: measure}` instead, and may have `PLOTS = {part: plot}`. Results
are JSON. They are laid out by the module's `table(results)`, or else by `grids.table`.
"""

import importlib
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks import grids

_MEASURES = re.compile(r"^(def measure\(|PARTS\b)", re.MULTILINE)


class Benchmark(NamedTuple):
    #: `module` or `module.part`. It names the place in the docs, the plot and the saved results.
    name: str
    measure: Callable
    table: Callable
    plot: Callable | None

    @property
    def reads_data(self):
        return "data" in inspect.signature(self.measure).parameters


def modules():
    """By their source, since importing them all would import every peer."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return [path.stem for path in sources if _MEASURES.search(path.read_text("utf-8"))]


def find(name):
    """Return the benchmarks of a module, or the one part that `module.part` names."""
    stem = name.partition(".")[0]
    if stem not in modules():
        raise LookupError(f"No benchmark is named {name}. Choose from {', '.join(modules())}.")
    module = vars(importlib.import_module(f"benchmarks.{stem}"))
    table, plots = module.get("table", grids.table), module.get("PLOTS", {})
    every = [
        Benchmark(f"{stem}.{part}", measure, table, plots.get(part))
        for part, measure in module.get("PARTS", {}).items()
    ] or [Benchmark(stem, module["measure"], table, module.get("plot"))]
    if found := [benchmark for benchmark in every if name in (stem, benchmark.name)]:
        return found
    choices = ", ".join(benchmark.name for benchmark in every)
    raise LookupError(f"No benchmark is named {name}. Choose from {choices}.")


def run(name, data, quick):
    [benchmark] = find(name)
    return benchmark.measure(data, quick) if benchmark.reads_data else benchmark.measure(quick)
