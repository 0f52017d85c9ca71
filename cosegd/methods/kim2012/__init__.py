"""Hierarchical cosegmentation (Kim, Li and Huang 2012): the recipes `paper` and `classic`."""
