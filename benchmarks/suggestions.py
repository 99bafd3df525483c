"""Do five suggested readings narrow a parameter's interval more than five random ones?"""

import argparse

import numpy as np
import sympy as sp

import keras_pinn_uq as pq

NOISE, RATE = 0.05, 1.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    t, k = sp.symbols("t k")
    u, span = sp.Function("u")(t), pq.Box({t: (0, 4)})
    first, candidates = np.linspace(2, 4, 6), np.linspace(0, 4, 81)
    likelihood = pq.likelihoods.Gaussian(NOISE, independent=True)
    terms = {
        "decay": pq.Equation(u.diff(t), -k * u**2),
        "start": pq.Equation(u, 1, on=span.at(t, 0)),
        "probe": pq.Observed(u, 1 / (1 + RATE * first), {t: first}, likelihood),
    }
    model = pq.PINN(pq.Problem(span, terms, {k: pq.Unknown(1, lower=0)}), pq.layers.MLP(), seed=0)

    def width(times: np.ndarray, noise: np.ndarray) -> float:
        model.update("probe", 1 / (1 + RATE * times) + noise[: len(times)], at={t: times})
        model.fit(verbose=0)
        return float(np.ptp(model.interval(k)))

    widths = []
    for seed in range(parser.parse_args().seeds):
        rng = np.random.default_rng(seed)
        noise = NOISE * rng.standard_normal(len(first) + 5)
        before = width(first, noise)
        suggested = model.suggest(k, term="probe", candidates={t: candidates}, count=5)["t"]
        added = suggested, rng.choice(candidates, 5, replace=False)
        widths.append([before, *(width(np.r_[first, times], noise) for times in added)])
    means = np.mean(widths, 0)
    print(
        "Mean width of the 95% interval: before {:.3f}, suggested {:.3f}, random {:.3f}".format(
            *means
        )
    )


if __name__ == "__main__":
    main()
