"""Choosing and calling a model."""
