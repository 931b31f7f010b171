"""A Gaussian process over a space's points."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tithe.search.searchers.encoding import Encoding, Point

# Log-normal priors, as medians and deviations, since ten results cannot settle a kernel on their own.
SCALE_PRIOR = 0.4, 1.0  # times the square root of the axes (Hvarfner et al., 2024)
AMPLITUDE_PRIOR, NOISE_PRIOR = (1.5, 0.7), (0.02, 1.0)
KERNEL_RESULTS = 32  # at most, evenly spread, settle the kernel
MOST_RESULTS = 128  # the best half and the latest half of so many


class Fitted:
    """Predicts standardised results."""

    def __init__(self, features: Callable[[Point], Point], process: Any) -> None:
        self._features, self._process = features, process

    def mean(self, points: Point) -> Point:
        """The expected result at each point."""
        return np.asarray(self._process.predict(self._features(points)))

    def improvement(self, points: Point, best: float, running: Point) -> Point:
        """The expected improvement on `best`, if the running points give the results that are expected."""
        from scipy.special import ndtr

        process = self._process
        if len(running):
            inputs = self._features(running)
            expected = process.predict(inputs)
            best = min(best, expected.min())
            process = _process(process.kernel_).fit(
                np.vstack([process.X_train_, inputs]), np.append(process.y_train_, expected)
            )
        mean, deviation = process.predict(self._features(points), return_std=True)
        deviation = np.sqrt(np.maximum(deviation**2 - process.kernel_.k2.noise_level, 1e-12))
        gain = (best - mean) / deviation
        return np.asarray(deviation * (gain * ndtr(gain) + np.exp(-(gain**2) / 2) / np.sqrt(2 * np.pi)))


class Surrogate:
    """Fits a Matérn kernel with a scale for each axis. Choices that are not numbers are one-hot."""

    def __init__(self, encoding: Encoding) -> None:
        self._unordered = {
            axis: len(choices)
            for axis, each in enumerate(encoding.axes.values())
            if len(choices := getattr(each, "choices", ())) > 2 and not _is_ordered(choices)
        }

    def fit(self, points: Point, results: Point) -> Fitted:
        """Fit the process to results, which are in the order of their trials."""
        inputs, count = self._features(points), len(results)
        results = (results - results.mean()) / (results.std() or 1)
        kept = np.union1d(
            np.argsort(results, kind="stable")[: MOST_RESULTS // 2], np.arange(count)[-MOST_RESULTS // 2 :]
        )
        inputs, results = inputs[kept], results[kept]
        step = -(-len(kept) // KERNEL_RESULTS)
        kernel = _fitted_kernel(inputs[::step], results[::step], points.shape[1])
        return Fitted(self._features, _process(kernel).fit(inputs, results))

    def _features(self, points: Point) -> Point:
        columns = [
            np.eye(count)[(points[:, axis] * count).astype(int).clip(0, count - 1)] / np.sqrt(2)
            if (count := self._unordered.get(axis))
            else points[:, axis]
            for axis in range(points.shape[1])
        ]
        return np.column_stack(columns)


def _is_ordered(choices: Any) -> bool:
    numbers = all(type(each) in (int, float) for each in choices)
    return numbers and list(choices) in (sorted(choices), sorted(choices, reverse=True))


def _process(kernel: Any, optimizer: Any = None) -> Any:
    from sklearn.gaussian_process import GaussianProcessRegressor  # it takes a second to import

    return GaussianProcessRegressor(kernel, optimizer=optimizer)


def _fitted_kernel(inputs: Point, results: Point, axes: int) -> Any:
    """The likeliest kernel under the priors."""
    from scipy.optimize import minimize
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    scale = SCALE_PRIOR[0] * np.sqrt(axes), SCALE_PRIOR[1]
    priors = np.array([AMPLITUDE_PRIOR, *[scale] * inputs.shape[1], NOISE_PRIOR])
    medians, deviations = priors.T

    def with_priors(likelihood: Any, start: Point, bounds: Any) -> tuple[Point, float]:
        def cost(logs: Point) -> tuple[float, Point]:
            value, gradient = likelihood(logs)
            away = (logs - start) / deviations
            return value + (away**2).sum() / 2, gradient + away / deviations

        found = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-2})
        return found.x, found.fun

    kernel = ConstantKernel(medians[0]) * Matern(medians[1:-1], nu=2.5) + WhiteKernel(medians[-1])
    return _process(kernel, with_priors).fit(inputs, results).kernel_
