"""The SQLite index and the zarr arrays."""
