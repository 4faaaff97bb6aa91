"""Compaction: what is kept word for word, what is summarised, and by whom."""
