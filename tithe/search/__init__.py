"""Searchers and schedulers: functions of a study's trials, with no Ray, store or clock."""
