"""A pool sizes one model's window, by the rules of wherever its KV cache lives."""
