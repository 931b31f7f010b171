"""Searchers, which propose configurations."""
