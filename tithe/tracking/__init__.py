"""Mirrors stored studies to MLflow. It runs in the controller, so no trial or driver waits for it."""
