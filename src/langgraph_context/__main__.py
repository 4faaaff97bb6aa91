"""`python -m langgraph_context` is the `langgraph-context` command."""

import sys

from langgraph_context.cli import main

if __name__ == "__main__":
    sys.exit(main())
