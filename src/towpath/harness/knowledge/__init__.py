"""Documents, from files to searchable chunks."""
