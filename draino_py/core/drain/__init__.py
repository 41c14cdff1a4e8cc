"""One drain: which pods go, in what order, and how it ended."""
