"""The session tier: each thread's whole log, its checkpoints and its snapshots."""
