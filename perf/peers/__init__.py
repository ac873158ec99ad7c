"""Times Lacuna and its peers on the same inputs in one run, and compares their outputs."""
