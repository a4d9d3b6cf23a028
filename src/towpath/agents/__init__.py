"""Agents as data: their definitions and their authority."""
