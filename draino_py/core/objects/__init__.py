"""What the cluster says: the little of each object that decisions read."""
