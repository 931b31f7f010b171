"""The `tithe` command."""
