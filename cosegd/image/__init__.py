"""Decoding and drawing."""
