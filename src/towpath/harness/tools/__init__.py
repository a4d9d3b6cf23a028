"""Declaring tools and running them."""
