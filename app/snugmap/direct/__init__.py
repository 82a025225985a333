"""Verifies and lowers the functions that a model writes under the `direct` protocol."""
