"""Schedulers, which decide what runs next and for how long."""
