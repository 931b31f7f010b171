"""Optuna's GPSampler on short runs, ranked by their loss, and then a full training."""

from benchmarks.race.with_optuna import main

if __name__ == "__main__":
    main(gaussian=True)
