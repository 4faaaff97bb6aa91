"""Thin adapters between LangGraph and the pipeline."""
