"""What the methods share: hierarchies, grouping, the seeded solve and smoothing."""
