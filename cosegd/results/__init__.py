"""Queries, exports, metrics and the report."""
