"""How many receipts are stored, and for how long."""

from pydantic import Field

from langgraph_context.settings import Settings


class ReceiptSettings(Settings):
    #: False stores no more. Those already stored can still be read, and are still erased.
    enabled: bool = True
    #: The most model calls that are kept of one thread.
    keep: int = Field(default=50, ge=1, le=10_000)
    max_age_days: float = Field(default=30, gt=0, le=36_500)
