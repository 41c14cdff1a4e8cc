"""Flags into settings, output and exit codes."""
