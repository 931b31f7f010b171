"""Readers, splits and batching."""
