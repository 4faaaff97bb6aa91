"""Long-term memory: stored facts, the index of past turns, and recall from both."""
