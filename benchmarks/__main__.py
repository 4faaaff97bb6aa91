"""Run every benchmark, each beside its peers, and write the tables and plots of the docs.

Run as `python -m benchmarks DATA_FOLDER [--quick] [--only NAME ...]`. A page of docs/benchmarks
takes a benchmark's tables between `<!-- NAME -->` and `<!-- /NAME -->`.
"""

import argparse
import importlib
import inspect
import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def names():
    sources = sorted(Path(__file__).parent.glob("[!_]*.py"))
    return [path.stem for path in sources if "\ndef measure(" in path.read_text("utf-8")]


def run(name, data, quick):
    benchmark = importlib.import_module(f"benchmarks.{name}")
    first = next(iter(inspect.signature(benchmark.measure).parameters))
    results = benchmark.measure(*([] if first == "quick" else [data]), quick=quick)
    if hasattr(benchmark, "plot") and not quick:
        benchmark.plot(results, DOCS / "images" / f"{name}.svg")
    return benchmark.table(results)


def write(name, tables):
    """Put the tables in their page, and return it. None: no page has a place for them."""
    place = re.compile(rf"(<!-- {name} -->\n).*?(<!-- /{name} -->)", re.DOTALL)
    for page in (DOCS / "benchmarks").glob("*.md"):
        text, found = place.subn(
            lambda m: f"{m[1]}{tables.strip()}\n{m[2]}", page.read_text("utf-8")
        )
        if found:
            page.write_text(text, "utf-8")
            return page
    return None


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of recorded conversations")
    parser.add_argument("--quick", action="store_true", help="a small run that writes nothing")
    parser.add_argument("--only", nargs="+", choices=names(), metavar="NAME")
    arguments = parser.parse_args()
    for name in arguments.only or names():
        # A process each, so that none finds another's caches warm or its memory taken.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            tables = process.submit(run, name, arguments.data, arguments.quick).result()
        print(f"## {name}\n\n{tables}\n", flush=True)
        if not arguments.quick and write(name, tables) is None:
            print(f"No page has <!-- {name} -->, so these tables were not written.")


if __name__ == "__main__":
    import benchmarks.__main__

    # By the module's own name, under which a spawned process can find `run`.
    benchmarks.__main__.main()
