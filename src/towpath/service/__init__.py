"""The use cases that every way in shares."""
