"""Turning upstream records into requests."""
