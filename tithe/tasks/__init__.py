"""What the targets mean: one class for each task, with its loss, metrics, baseline and predictions."""
