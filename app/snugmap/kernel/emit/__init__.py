"""Writes a scheduled formula as source."""
