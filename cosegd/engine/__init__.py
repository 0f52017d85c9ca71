"""Dask: planning, tasks, failures and clusters."""
