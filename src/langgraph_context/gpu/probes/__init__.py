"""Readers of memory, one for each kind of hardware."""
