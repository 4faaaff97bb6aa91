"""The pure core: counts, turns, repair, budgets, plans, rendering and receipts. No I/O."""
