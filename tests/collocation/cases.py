"""Short ways to state a problem and to check its fit."""

import numpy as np
import sympy as sp

import keras_pinn_uq as pq
from tests.problems import relative_error, t, x

ROD = pq.Box({x: (0, 1), t: (0, 1)})
START, ENDS = ROD.at(t, 0), ROD.at(x, 0) | ROD.at(x, 1)
y, w, field = sp.Function("u")(t), sp.Function("u")(x), sp.Function("u")(x, t)


def stated(domain, *equations, **options):
    """Each of `equations` is (lhs, rhs) or (lhs, rhs, region)."""
    terms = {f"term {n}": pq.Equation(*each) for n, each in enumerate(equations)}
    return pq.Problem(domain, terms, **options)


def initial(slopes, start, end, **options):
    fields, span = [sp.Function(name)(t) for name in "uvwz"[: len(start)]], pq.Box({t: (0, end)})
    rates = zip([own.diff(t) for own in fields], slopes(*fields), strict=True)
    starts = [(own, value, span.at(t, 0)) for own, value in zip(fields, start, strict=True)]
    return stated(span, *rates, *starts, **options)


def boundary(equation, *conditions, ends=(0, 1), **options):
    line = pq.Box({x: ends})
    held = [(left, value, line.at(x, place)) for left, place, value in conditions]
    return stated(line, (equation, 0), *held, **options)


def solved(problem, **options):
    model = pq.PINN(problem, pq.layers.Splines())
    model.fit(verbose=0, **options)
    return model


def check(problem, exact, points=None, name="u"):
    """Converged and within the tolerance, with a band that covers and is not much wider."""
    model = solved(problem)
    points = problem.domain.sample(400, np.random.default_rng(0)) if points is None else points
    exact = sp.lambdify(problem.domain.symbols, exact) if isinstance(exact, sp.Expr) else exact
    points = np.reshape(points, (len(points), -1))
    truth, law = exact(*points.T), model.distribution(name, points)
    errors, widths = np.abs(law.mean() - truth), law.stddev().numpy()
    assert model.report().converged
    assert relative_error(law.mean().numpy(), truth) < 1e-4
    assert np.mean(errors < 2 * widths + 1e-9 * truth.std()) > 0.9
    assert np.median(widths) < 4 * np.sqrt(np.mean(errors**2)) + 1e-6 * truth.std()
    return model
