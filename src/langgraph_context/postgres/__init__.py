"""PostgreSQL: the pool, the embedded server, migrations and the rules for what is stored."""
