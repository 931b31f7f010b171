"""What does one job: the built-in loop, or DARTS-PT."""
