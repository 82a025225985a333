"""Measures proposers on domains whose true points are known."""
