"""The page on which a person checks and corrects a store's masks, and its server."""
