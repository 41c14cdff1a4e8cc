"""What both controllers do around their work: serve, elect, and stop in good order."""
