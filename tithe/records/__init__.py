"""Studies, trials and jobs, as they are stored and passed between processes."""
