"""Where jobs run: on Ray Tune, or in this process."""
