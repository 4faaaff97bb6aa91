"""Background jobs on a queue in the same PostgreSQL, done by any number of worker processes."""
