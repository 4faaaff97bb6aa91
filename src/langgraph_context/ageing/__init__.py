"""Ageing idle sessions, and the archive from which they can always be brought back."""
