"""The mathematics: a folder for each method. It takes arrays and returns arrays."""
