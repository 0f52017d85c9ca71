"""Exact outlines and separate instances: a recipe says what the object is, SAM where it ends."""
