"""Where images come from: folders, archives, tables, known data sets and URLs."""
