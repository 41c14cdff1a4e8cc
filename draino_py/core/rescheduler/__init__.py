"""Which on-demand node to empty onto spot nodes."""
