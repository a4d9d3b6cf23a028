"""What stages call."""
