"""The default posterior against a conventional Bayesian PINN, on -u'' = f with f read noisily.

The Bayesian PINN is a tanh network with standard normal priors on its weights, sampled by TFP's
HMC under XLA. It is given every fair advantage: the true noise scale, exact end conditions,
derivatives in closed form, a start at a mode, and an adapted step size. Ours is run told the same
noise scale, and learning it. Each side's first run includes building and compiling; later data sets
reuse the compiled code.
"""

import argparse
import itertools
import time
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
import tensorflow_probability as tfp
from calibration_problems import source

import keras_pinn_uq as pq
from keras_pinn_uq.core.arrays import Array, Tensor

ADAM_STEPS = 2000


class BayesianPINN:
    """On 0 < x < 2, with u = 0 at both ends."""

    def __init__(self, sites: Array, noise: float, options: argparse.Namespace) -> None:
        self.sites, self.noise, self.options = tf.constant(sites), noise, options
        self.shapes = list(itertools.pairwise([1, options.width, options.width, 1]))
        self.sizes = [size for rows, columns in self.shapes for size in (rows * columns, columns)]

    def network(self, weights: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """The network and its second derivative at `(N, 1)` points."""
        parts = tf.split(weights, self.sizes)
        value, slope, bend = x - 1, tf.ones_like(x), tf.zeros_like(x)
        for index, shape in enumerate(self.shapes):
            if index:
                value = tf.tanh(value)
                gain = 1 - value**2
                slope, bend = gain * slope, gain * (bend - 2 * value * slope**2)
            kernel = tf.reshape(parts[2 * index], shape)
            value = value @ kernel + parts[2 * index + 1]
            slope, bend = slope @ kernel, bend @ kernel
        return value[:, 0], bend[:, 0]

    def solution(self, weights: Tensor, x: Tensor) -> Tensor:
        """Less the line through the ends, which meets the conditions and leaves u'' alone."""
        u = self.network(weights, tf.concat([np.array([[0.0], [2.0]]), x], 0))[0]
        return u[2:] - u[0] - (u[1] - u[0]) * x[:, 0] / 2

    @tf.function(jit_compile=True)
    def sample(self, start: Tensor, readings: Tensor, points: Tensor, seed: Tensor) -> Any:
        """Draws of u at `points`, and the share of proposals accepted."""

        def log_density(weights: Tensor) -> Tensor:
            misfit = (readings + self.network(weights, self.sites)[1]) / self.noise
            return -(tf.reduce_sum(misfit**2) + tf.reduce_sum(weights**2)) / 2

        weights, mean, square = start, tf.zeros_like(start), tf.zeros_like(start)
        for _ in tf.range(ADAM_STEPS):
            gradient = tfp.math.value_and_gradient(log_density, weights)[1]
            mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
            weights += 3e-3 * mean / (tf.sqrt(square) + 1e-8)
        warmup = self.options.draws // 2
        kernel = tfp.mcmc.HamiltonianMonteCarlo(
            log_density, np.float64(1e-4), self.options.leapfrogs
        )
        draws, accepted = tfp.mcmc.sample_chain(
            self.options.draws,
            weights,
            kernel=tfp.mcmc.DualAveragingStepSizeAdaptation(kernel, int(0.8 * warmup)),
            num_burnin_steps=warmup,
            trace_fn=lambda _, results: results.inner_results.is_accepted,
            seed=seed,
        )
        values = tf.map_fn(lambda draw: self.solution(draw, points), draws)
        return values, tf.reduce_mean(tf.cast(accepted, "float64"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--datasets", type=int, default=12, help="default: 12")
    add("--draws", type=int, default=2000, help="after half as many of warm-up; default: 2000")
    add("--leapfrogs", type=int, default=100, help="default: 100")
    add("--width", type=int, default=50, help="of both hidden layers; default: 50")
    options = parser.parse_args()
    if min(options.datasets, options.draws, options.leapfrogs, options.width) < 1:
        parser.error("every number must be positive")
    case, points = source(), np.linspace(0, 2, 102)[1:-1, None]
    (u,), load = case.truth, case.sensors["load"]
    truth, rival = case.values(u, points), BayesianPINN(load.points[0], load.noise, options)
    likelihoods = {"told the noise": pq.likelihoods.Gaussian(load.noise), "default": None}
    rows, models = [], {}
    for index in range(options.datasets):
        readings, results = case.readings(f"bayesian {index}"), {}
        for method, likelihood in likelihoods.items():
            start = time.perf_counter()
            if method in models:
                models[method].update("load", readings["load"])
            else:
                models[method] = pq.PINN(
                    case.problem(readings, likelihood), pq.layers.MLP(), seed=0
                )
            models[method].fit(verbose=0)
            results[method] = models[method].distribution(u, points), time.perf_counter() - start

        start, rng = time.perf_counter(), np.random.default_rng(index)
        first = rng.standard_normal(sum(rival.sizes)) / np.sqrt(options.width)
        draws, accepted = rival.sample(first, readings["load"], points, tf.constant([0, index]))
        law = tfp.distributions.Empirical(draws.numpy().T)
        results["Bayesian PINN"] = law, time.perf_counter() - start
        effective = np.median(tfp.mcmc.effective_sample_size(draws))
        print(f"Data set {index}: HMC accepted {accepted:.2f}; effective draws {effective:.0f}")
        for method, (law, seconds) in results.items():
            crps, coverage = pq.metrics.crps(truth, law), pq.metrics.coverage(truth, law)
            print(
                f"  {method:14} CRPS {crps:.3g}, coverage {coverage:.2f}, {seconds:.2f} s",
                flush=True,
            )
            rows.append((method, crps, coverage, seconds))

    groups = pd.DataFrame(rows, columns=["method", "crps", "coverage", "seconds"]).groupby("method")
    table = groups[["crps", "coverage"]].mean()
    table["first seconds"] = groups.seconds.first()
    table["later seconds"] = groups.seconds.apply(lambda seconds: seconds.iloc[1:].mean())
    for method in likelihoods:
        table.loc[f"ratio, {method}"] = table.loc[method] / table.loc["Bayesian PINN"]
    print(table.to_string(float_format="{:.3g}".format, na_rep="-"))


if __name__ == "__main__":
    main()
