"""From bytes to cells: the files, folders and data frames in which people keep tables."""
