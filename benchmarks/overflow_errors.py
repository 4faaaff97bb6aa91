"""Telling overflows from look-alikes, beside LiteLLM's own test of an error's wording."""

from pathlib import Path

from langgraph_context.models.clients import import_litellm
from langgraph_context.models.failures import overflow_of
from langgraph_context.textfiles import read_records


class ProviderError(Exception):
    """An error whose type gives nothing away."""

    def __init__(self, message, status_code=None):
        super().__init__(message)
        self.status_code = status_code


def measure(data, quick=False):
    import_litellm()
    from litellm.litellm_core_utils.exception_mapping_utils import ExceptionCheckers

    judges = {
        "langgraph-context": lambda row: overflow_of(ProviderError(row["message"], row["status"])),
        "langgraph-context, wording alone": lambda row: overflow_of(ProviderError(row["message"])),
        "LiteLLM, wording alone": lambda row: (
            ExceptionCheckers.is_error_str_context_window_exceeded(row["message"])
        ),
    }
    rows = [record.value for record in read_records(Path(data) / "overflow-errors.jsonl")]
    overflows = [row for row in rows if row["overflow"]]
    others = [row for row in rows if not row["overflow"]]
    return {
        "overflows": len(overflows),
        "look_alikes": len(others),
        "judges": {
            name: {
                "recognised": sum(bool(judge(row)) for row in overflows),
                "passed_through": sum(not judge(row) for row in others),
            }
            for name, judge in judges.items()
        },
    }


def table(results):
    lines = ["| judge | overflows recognised | look-alikes passed through |", "|---|---|---|"]
    lines += [
        f"| {name} | {score['recognised']} of {results['overflows']} "
        f"| {score['passed_through']} of {results['look_alikes']} |"
        for name, score in results["judges"].items()
    ]
    return "\n".join(lines)
