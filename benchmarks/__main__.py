"""Run the benchmarks, each beside its peers, and write the tables and plots of the docs."""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks import catalogue, pages

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"


def parse(argv):
    """Return the options and the chosen benchmarks, or stop before anything is measured."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the folder of recorded conversations")
    parser.add_argument(
        "--only",
        nargs="+",
        default=catalogue.modules(),
        metavar="NAME",
        help="some of %(default)s, or a part of one, such as speed.import",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="a small run that writes nothing")
    mode.add_argument("--redraw", action="store_true", help="write from the saved results")
    parser.add_argument("--json", action="store_true", help="print raw results, a line for each")
    options = parser.parse_args(argv)
    try:
        chosen = [benchmark for name in options.only for benchmark in catalogue.find(name)]
    except LookupError as error:
        parser.error(str(error))
    readers = [benchmark.name for benchmark in chosen if benchmark.reads_data]
    if readers and not options.redraw and not (options.data and options.data.is_dir()):
        parser.error(f"The folder of recorded conversations is needed by {', '.join(readers)}.")
    return options, chosen


def measured(name, options):
    # A process each, so that none finds another's caches warm or its memory taken.
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return json.dumps(process.submit(catalogue.run, name, options.data, options.quick).result())


def main(argv=None, saved=RESULTS, docs=DOCS):
    options, chosen = parse(argv)
    for benchmark in chosen:
        name, file = benchmark.name, saved / f"{benchmark.name}.json"
        if options.redraw and not file.exists():
            print(f"{name} has no saved results, so its tables stay as they are.")
            continue
        raw = file.read_text("utf-8") if options.redraw else measured(name, options)
        if not options.quick:
            saved.mkdir(exist_ok=True)
            file.write_text(raw, "utf-8")
        # Always by way of JSON, so that a redraw gives what the run gave.
        results = json.loads(raw)
        tables = benchmark.table(results)
        print(
            json.dumps({name: results}) if options.json else f"## {name}\n\n{tables}\n", flush=True
        )
        if not options.quick:
            pages.write(docs / "benchmarks", name, tables)
            if benchmark.plot:
                benchmark.plot(results, docs / "images" / f"{name}.svg")


if __name__ == "__main__":
    main()
