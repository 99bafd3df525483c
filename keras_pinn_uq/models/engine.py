"""The parts behind a `PINN`, wired together, out of reach of Keras's attribute tracking."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import threadpoolctl

from ..analysis import Plan, make_plan
from ..core.graphs import untraced
from ..estimation import Assessment
from ..estimation.laplace import Posterior
from ..estimation.noise import with_own_network
from ..exceptions import NotFiniteError
from ..likelihoods import SquaredError
from ..posteriors.queries import Queries, central_interval
from ..problem import Problem
from ..problem.problem import Term
from ..residuals import Trial
from ..residuals.state import Layout
from ..residuals.system import Objective
from ..results.report import Report, build_report, explain
from ..training.progress import Progress, Verdict, checksum
from ..training.supervisor import Supervisor
from .loop import Loop

_THREADS = threadpoolctl.ThreadpoolController()


def one_blas_thread() -> Any:
    """NumPy's idle threads spin, which would take cores from TensorFlow's between calls."""
    return _THREADS.limit(limits=1, user_api="blas")


class Engine:
    def __init__(
        self,
        problem: Problem,
        networks: Mapping[tuple[str, ...], Any],
        scale: bool,
        seed: int,
        plan: Plan | None = None,
    ) -> None:
        self.problem, self.networks = problem, networks
        problem.terms = {name: with_own_network(term) for name, term in problem.terms.items()}
        given = [term.likelihood for term in problem.terms.values()]
        # As in the papers: a first-order optimizer then minimises the plain sum of the losses.
        self.plain = any(getattr(each, "objective", None) for each in given) or all(
            isinstance(each, SquaredError) for each in given
        )
        self.plan = plan = plan or (Plan() if self.plain else make_plan(problem))
        own = [f for fields, net in networks.items() if hasattr(net, "grow") for f in fields]
        for term in self.plan.terms:
            if not any(atom.name in own for atom in term.formula.atoms):
                raise ValueError(
                    f"Term '{term.name}': a layered material has a kink that only the default "
                    "network can take. Leave `network` out."
                )
            problem.terms[term.name] = term
        self.trial = Trial(problem, networks, scale, plan.exact_parts, plan.features, plan.added)
        self.objective = Objective(self.trial, seed, plan.clock if own else None)
        self.queries = Queries(self.objective)
        largest = sum(network.count_params() for network in networks.values())
        self.progress = Progress(largest + len(problem.parameters) + 2 * len(problem.fields))
        self.supervisor = Supervisor(self.objective, self.progress, seed)
        self.loop = Loop(self.supervisor)
        self.loading = False
        self.incomplete: set[str] = set()  # terms that hold only a sample of their readings
        # A posterior, given the layout, and the digest of the weights that it describes.
        self.stored: tuple[str, Callable[[Layout], Posterior]] | None = None

    def check_complete(self) -> None:
        if self.incomplete:
            raise ValueError(
                f"A config holds only a sample of the readings of {sorted(self.incomplete)}. "
                "Copy a model with save and load_model, or give the readings with update."
            )

    def digest(self) -> str:
        """Of every weight that a query reads."""
        noises = [noise.network for noise in self.objective.noises if noise.network is not None]
        values = [v.numpy().tobytes() for net in noises for v in (*net.body.weights, net.unit)]
        return hashlib.sha256(b"".join([self.supervisor.fingerprint()[0], *values])).hexdigest()

    def assessment(self) -> Assessment:
        self.check_complete()
        with one_blas_thread():
            return self.supervisor.thorough()

    def posterior(self) -> Posterior:
        """For the present weights and readings, however they came about."""
        if self.stored is None or self.stored[0] != self.digest():
            with one_blas_thread():
                found = Posterior.of(self.objective, self.assessment(), self.verdict().converged)
            self.stored = self.digest(), lambda layout: found
        return self.stored[1](self.trial.layout())

    def queried_posterior(self) -> Posterior:
        """A graph holds the posterior as constants, so it must not outlive the weights."""
        posterior = untraced(self.posterior)
        if not tf.executing_eagerly():
            message = "The model has changed since this query was traced. Trace it again."
            state = posterior.state
            tf.debugging.assert_equal(state.layout.gather(), state.vector.numpy(), message)
        return posterior

    def write_heads(self) -> None:
        """Give each evidential head its fitted weights. No field changes, so the verdict stands."""
        noises = self.objective.noises
        if not any(noise.head_field and not noise.likelihood.objective for noise in noises):
            return
        status, layout = self.progress.read(), self.trial.layout()
        current = status.checksum == checksum(layout.read())
        for index, (weights, _) in self.posterior().heads.items():
            layer, columns = noises[index].head_layer, noises[index].head_columns
            for variable, values in ((layer.kernel, weights[:-1]), (layer.bias, weights[-1])):
                whole = variable.numpy()
                whole[..., columns] = values
                variable.assign(whole if layer.trainable else variable)
        if current:
            status.checksum = checksum(layout.read())
            self.progress.write(status)

    def distribution(self, quantity: Any, points: Any, joint: bool) -> Any:
        return self.queries.describe(
            *self.queries.parse_all(quantity, points, joint), self.queried_posterior()
        )

    def verdict(self) -> Verdict:
        status = self.progress.read()
        same = np.isclose(status.checksum, checksum(self.trial.layout().read()), 1e-13, 0)
        verdict = Verdict(int(status.verdict)) if same or not status.verdict else Verdict.UNFINISHED
        if not verdict.converged:
            return verdict
        with one_blas_thread():
            return self.supervisor.confirm(status)

    def report(self) -> Report:
        tolerance, failure = self.progress.read().tolerance, self.loop.failure
        try:
            posterior, found = self.posterior(), self.assessment()
        except NotFiniteError as error:
            reason = explain(Verdict.NOT_FINITE, None, tolerance, failure or str(error))
            return Report(False, reason, dict.fromkeys(self.problem.fields, np.inf))
        parameters = {}
        for name in self.problem.parameters:
            law = self.distribution(name, None, False)
            low, high = central_interval(law, 0.95)
            parameters[name] = float(law.quantile(np.float64(0.5))), float(low), float(high)
        errors = dict(zip(self.problem.fields, posterior.errors.tolist(), strict=True))
        verdict = self.verdict()
        return build_report(self.objective, found, verdict, tolerance, failure, errors, parameters)

    def update(self, name: str, values: Any, at: Any, series: Any, scale: Any) -> None:
        self.replace_term(self.problem.with_readings(name, values, at, series, scale))
        self.supervisor.restart()

    def replace_term(self, term: Term) -> None:
        self.objective.terms[list(self.problem.terms).index(term.name)] = term
        self.problem.terms[term.name], self.stored = term, None
        self.incomplete.discard(term.name)
