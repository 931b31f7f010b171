"""Choosing the rows that a model trains on."""
