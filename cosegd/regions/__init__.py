"""One image: hierarchies, region descriptors, and the W and C blocks."""
