"""From Kopf's node handlers to the writes. Start at handlers.py."""
