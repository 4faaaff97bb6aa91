"""Stored receipts: what each recent model call was sent, and why."""
