"""The driver, which joins a study's scheduler, store and executor."""
