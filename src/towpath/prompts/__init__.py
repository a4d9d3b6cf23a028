"""Versioned prompts, and their approval by hash."""
