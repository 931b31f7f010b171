"""The controller: its routes, access, launcher and metrics."""
