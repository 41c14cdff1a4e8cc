"""Every call to the API server. Raw JSON stops here."""
