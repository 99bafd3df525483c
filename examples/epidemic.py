"""Fit an epidemic's first weeks of simulated reports, and forecast its peak."""

import numpy as np
import sympy as sp
from common import options, panels, save, solve
from scipy.integrate import solve_ivp

import keras_pinn_uq as pq

PEOPLE, CONTACT, RECOVERY, DAYS = 1e6, 0.4, 0.15, 150
t, beta, gamma = sp.symbols("t beta gamma")
S, I = sp.Function("S")(t), sp.Function("I")(t)  # noqa: E741


def true_cases(days):
    def slopes(_, people):
        infections = CONTACT * people.prod() / PEOPLE
        return -infections, infections - RECOVERY * people[1]

    return solve_ivp(slopes, (0, DAYS), [PEOPLE - 1, 1], t_eval=days, rtol=1e-10).y[1]


def problem(days, cases):
    span = pq.Box({t: (0, DAYS)})
    terms = {
        "susceptible": pq.Equation(S.diff(t), -beta * S * I / PEOPLE),
        "infected": pq.Equation(I.diff(t), beta * S * I / PEOPLE - gamma * I),
        "everyone": pq.Equation(S, PEOPLE - 1, on=span.at(t, 0)),
        "first case": pq.Equation(I, 1, on=span.at(t, 0)),
        # A report is off by a share of its size, so its logarithm has noise of one size.
        "reports": pq.Observed(sp.log(I), np.log(cases), at={t: days}),
    }
    return pq.Problem(span, terms, {beta: pq.Unknown(1, lower=0), gamma: pq.Unknown(0.3, lower=0)})


def main(argv=None):
    args = options(__doc__, "epidemic.png").parse_args(argv)
    days = np.arange(15.0, 53, 0.5)
    cases = true_cases(days) * np.random.default_rng(0).lognormal(0, 0.1, len(days))
    model = solve(problem(days, cases), args)
    grid = np.linspace(0, DAYS, 301)
    draws = np.exp(model.distribution(sp.log(I), grid, joint=True).sample(2000, seed=(0, 1)))
    low, high = np.quantile(draws.max(1), [0.025, 0.975])
    print(f"\nCases at the peak: {low:,.0f} to {high:,.0f} (true: {true_cases(grid).max():,.0f})")
    figure, ax = panels(1, 1)
    ax.fill_between(grid, *np.exp(model.interval(sp.log(I), grid)), alpha=0.4, label="95% band")
    ax.plot(grid, true_cases(grid), "k--", label="Truth")
    ax.plot(days, cases, ".", color="C1", label="Reports")
    ax.set(xlabel="Day", ylabel="Infected")
    ax.legend()
    save(figure, model, "An epidemic's forecast", args)


if __name__ == "__main__":
    main()
