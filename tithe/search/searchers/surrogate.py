"""A Gaussian process over a space's points."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tithe.search.searchers.encoding import Encoding, Point

# Log-normal priors, as medians and deviations, since ten results cannot settle a kernel on their own.
SCALE_PRIOR = 0.4, 1.0  # times the square root of the axes (Hvarfner et al., 2024)
AMPLITUDE_PRIOR, NOISE_PRIOR = (1.5, 0.7), (0.02, 1.0)
KERNEL_RESULTS = 32  # at most, evenly spread, settle the kernel

Trend = Callable[[Point], Point]


def no_trend(points: Point) -> Point:
    """Expect the same of every point."""
    return np.zeros(len(points))


class Fitted:
    """Predicts results, in their own units."""

    def __init__(self, features: Trend, process: Any, trend: Trend, centre: float, scale: float) -> None:
        self.features, self.process, self.scale = features, process, scale
        self._trend, self._centre = trend, centre

    def mean(self, points: Point) -> Point:
        """The expected result at each point."""
        residuals = self.process.predict(self.features(points))
        return np.asarray(self._centre + self._trend(points) + self.scale * residuals)


class Posterior:
    """The mean and the deviation, without the noise, at a fixed set of points."""

    def __init__(self, fitted: Fitted, points: Point) -> None:
        from scipy.linalg import solve_triangular

        process, self._scale = fitted.process, fitted.scale
        self.mean, self._inputs = fitted.mean(points), fitted.features(points)
        self._kernel, self._noise = process.kernel_.k1, process.kernel_.k2.noise_level
        # The covariance is the kernel's, less the product of this factor with itself.
        self._factor = solve_triangular(process.L_, self._kernel(process.X_train_, self._inputs), lower=True)
        self._rows = len(self._factor)
        self._variance = self._kernel.diag(self._inputs) - (self._factor**2).sum(axis=0)

    @property
    def deviation(self) -> Point:
        """How far each point's true value may be from its mean."""
        return np.asarray(self._scale * np.sqrt(np.maximum(self._variance, 1e-12)))

    def expect(self, index: int) -> None:
        """Take a point to have given its mean, which leaves less to learn near it."""
        if self._rows == len(self._factor):
            self._factor = np.vstack([self._factor, np.empty_like(self._factor)])
        factor = self._factor[: self._rows]
        covariance = self._kernel(self._inputs[[index]], self._inputs)[0] - factor[:, index] @ factor
        self._factor[self._rows] = row = covariance / np.sqrt(max(covariance[index], 0) + self._noise)
        self._rows, self._variance = self._rows + 1, self._variance - row**2


class Surrogate:
    """Fits a Matérn kernel with a scale for each axis. Choices that are not numbers are one-hot."""

    def __init__(self, encoding: Encoding) -> None:
        self._unordered = {
            axis: len(choices)
            for axis, each in enumerate(encoding.axes.values())
            if len(choices := getattr(each, "choices", ())) > 2 and not _is_ordered(choices)
        }

    def fit(self, points: Point, results: Point, trend: Trend = no_trend) -> Fitted:
        """Fit the process to how far the results are from a trend. Its cost is cubic in their number."""
        inputs, residuals = self._features(points), results - trend(points)
        centre, scale = residuals.mean(), residuals.std() or 1
        residuals, step = (residuals - centre) / scale, -(-len(results) // KERNEL_RESULTS)
        kernel = _fitted_kernel(inputs[::step], residuals[::step], points.shape[1])
        return Fitted(self._features, _process(kernel).fit(inputs, residuals), trend, centre, scale)

    def _features(self, points: Point) -> Point:
        columns = [
            np.eye(count)[(points[:, axis] * count).astype(int).clip(0, count - 1)] / np.sqrt(2)
            if (count := self._unordered.get(axis))
            else points[:, axis]
            for axis in range(points.shape[1])
        ]
        return np.column_stack(columns)


def standard_gaps(losses: Point) -> Point:
    """How far each loss is behind the best, in deviations, on a scale that a divergence does not swamp."""
    gaps = losses - losses.min()
    positive = gaps[np.isfinite(gaps) & (gaps > 0)]
    typical = np.median(positive) if len(positive) else 1
    worst = 2 * min(positive.max(initial=typical), 30 * typical)
    gaps = np.log1p(np.minimum(gaps, worst) / typical)
    return np.asarray((gaps - gaps.mean()) / (gaps.std() or 1))


def _is_ordered(choices: Any) -> bool:
    numbers = all(type(each) in (int, float) for each in choices)
    return numbers and list(choices) in (sorted(choices), sorted(choices, reverse=True))


def _process(kernel: Any, optimizer: Any = None) -> Any:
    from sklearn.gaussian_process import GaussianProcessRegressor  # it takes a second to import

    return GaussianProcessRegressor(kernel, optimizer=optimizer)


def _fitted_kernel(inputs: Point, results: Point, axes: int) -> Any:
    """The likeliest kernel under the priors."""
    from scipy.optimize import minimize
    from sklearn.exceptions import ConvergenceWarning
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
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # exact results have no noise
        return _process(kernel, with_priors).fit(inputs, results).kernel_
