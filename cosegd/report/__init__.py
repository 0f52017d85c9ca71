"""Static pages that show a store's results."""
