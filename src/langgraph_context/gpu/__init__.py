"""The guard for local models: what memory there is, what window fits, and when to hold back."""
