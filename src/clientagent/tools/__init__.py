"""Tools: their schemas, the checking of their input, and their results."""
