"""DrainPolicy resources: reading them, and reporting on them."""
