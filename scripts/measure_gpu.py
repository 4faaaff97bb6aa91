"""Compares the predicted size of a KV cache with what llama.cpp logs and what memory shows.

Run it as `python -m scripts.measure_gpu`, on an otherwise idle card. With no card it measures RAM.
"""

import argparse
from pathlib import Path

from langgraph_context.gpu.devices import GIB, MIB, memory_for
from langgraph_context.gpu.geometry import BYTES_PER_NUMBER
from langgraph_context.gpu.model_files import read_geometry
from langgraph_context.gpu.probes.machine import read_machine
from langgraph_context.postgres.conda import install_packages
from tests.support.local_models import llama_server, model_file

SLOTS = 4
SMALL, LARGE = 2048, 32_768


def read_memory():
    """Read the card. For RAM, the limit confines the reading to this process and its children."""
    return memory_for(read_machine(ram_limit=2 * GIB))


def measure(program=None):
    """Load each type at two sizes. Weights and the driver's needs drop out of the difference."""
    device, geometry = read_memory(), read_geometry(model_file())
    if program is None and device.kind == "nvidia":
        program = install_packages("llama.cpp[build=cuda*]") / "bin/llama-server"
    rows = []
    for kv_type in BYTES_PER_NUMBER:
        small, large = (_load(program, kv_type, context) for context in (SMALL, LARGE))
        rows.append(
            {
                "kv_type": kv_type,
                "predicted": geometry.kv_bytes(LARGE - SMALL, kv_type),
                **{source: large[source] - small[source] for source in large},
            }
        )
    return {"device": device.name, "kind": device.kind, "rows": rows}


def table(results):
    lines = [
        f"{results['device']}, from {SMALL:,} to {LARGE:,} tokens:",
        "",
        "| KV type | predicted | logged by llama.cpp | measured by the probe |",
        "|---|--:|--:|--:|",
    ]
    for row in results["rows"]:
        found = (
            f"{row[source] / MIB:.1f} MiB ({row[source] / row['predicted'] - 1:+.1%})"
            for source in ("logged", "measured")
        )
        lines.append(
            f"| {row['kv_type']} | {row['predicted'] / MIB:.1f} MiB | {' | '.join(found)} |"
        )
    return "\n".join(lines)


def _load(program, kv_type, context):
    options = ["--cache-type-k", kv_type, "--cache-type-v", kv_type, "--flash-attn", "on"]
    options += ["--n-gpu-layers", 999]
    with llama_server(*options, context=context, slots=SLOTS, program=program) as server:
        return {"logged": server.kv_bytes(), "measured": read_memory().used}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, help="your own llama-server, built for the card")
    print(table(measure(parser.parse_args().program)))
