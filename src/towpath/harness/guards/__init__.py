"""Personal data: finding it, and the vault that holds it."""
