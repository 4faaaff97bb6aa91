"""The `langgraph-context` command: a frame, and one module for each of its commands."""

from langgraph_context.cli.frame import main

__all__ = ["main"]
