"""Ground truth as data sets publish it. Only evaluation reads it."""
