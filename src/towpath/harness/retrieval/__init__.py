"""From a request to its evidence."""
