"""Queries: which results a reader sees, and what each holds."""
