"""The controller, its store, and the driver that runs one study."""
