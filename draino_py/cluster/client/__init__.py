"""Credentials, requests, errors and the informer."""
