"""The parts behind a `PINN`, out of reach of Keras's attribute tracking."""

import hashlib
from collections.abc import Callable, Hashable, Mapping

import keras
import numpy as np

from ..analysis import Plan
from ..core.arrays import Array
from ..core.graphs import untraced
from ..core.stepping import Logs
from ..estimation import Assessment, Discretization
from ..estimation.laplace import LaplaceApproximation
from ..layers import Splines
from ..layers.mlp import GrowingMLP
from ..posteriors.queries import Queries
from ..problem import Problem
from ..problem.formulas import TapeFormula
from ..problem.problem import Term
from ..residuals import Trial
from ..residuals.state import Scalars
from ..training.progress import Iterate, Progress
from ..training.result import Result


class Engine:
    """Binds the solver's values to Keras variables, and keeps the latest result."""

    def __init__(
        self,
        problem: Problem,
        networks: Mapping[tuple[str, ...], keras.Layer],
        scalars: Scalars,
        scale: bool,
        seed: int,
        plan: Plan,
    ) -> None:
        self.problem, self.networks, self.plan = problem, networks, plan
        ours, fresh = GrowingMLP | Splines, [net for net in networks.values() if not net.built]
        own = [f for fields, net in networks.items() if isinstance(net, ours) for f in fields]
        problem.terms |= {term.name: term for term in plan.terms}
        self.trial = Trial(problem, networks, scalars, scale, plan)
        self.discrete = Discretization.of(self.trial, seed, plan.clock if own else None)
        scalars.offsets.assign(self.discrete.scaling.initial[0])
        scalars.sizes.assign(self.discrete.scaling.initial[1])
        if setting := self.discrete.splines:  # with an offset, a small value would lose its digits
            offsets = self.discrete.scaling.initial[0].copy()
            offsets[setting.columns] = 0
            scalars.offsets.assign(offsets)
            if (layer := self.trial.parts[0].network) in fresh:
                layer.assign(setting.constant())
        self.queries = Queries(self.trial, self.discrete.noises)
        weights = sum(n.count_params() for n in networks.values() if not isinstance(n, Splines))
        self.progress = Progress(weights + sum(variable.shape[0] for variable in scalars))
        self.failure: str | None = None  # what was not finite in the last fit
        self.training = self.loading = False
        self.incomplete: set[str] = set()  # terms that hold only a sample of their readings
        self.saved_laplace: Mapping[str, Array] = {}  # with the digest that it belongs to
        self.traces: dict[Hashable, Callable[..., Logs]] = {}  # of first-order steps
        self._latest: tuple[str, Result] | None = None

    def check_complete(self) -> None:
        if self.incomplete:
            raise ValueError(
                f"A config holds only a sample of the readings of {sorted(self.incomplete)}. "
                "Copy a model with save and load_model, or give the readings with update."
            )

    def iterate(self) -> Iterate:
        return self.progress.load(self.trial.layout().state())

    def digest(self) -> str:
        """Of every weight that a result depends on. Saved files fix the order."""
        system, noises = self.discrete.system, self.discrete.noises

        def of_noises(indices: range | list[int]) -> list[keras.Variable]:
            networks = filter(None, (noises[index].network for index in indices))
            return [v for network in networks for v in (*network.body.weights, network.unit)]

        values = [self.trial.layout().read(), *of_noises(system.observed)]
        values += [v for part in self.trial.parts for v in part.network.non_trainable_weights]
        values += [v for f in self.problem.given.values() for v in getattr(f, "weights", [])]
        formulas = (term.formula for term in system.terms)
        values += [v for f in formulas if isinstance(f, TapeFormula) for v in f.tape.variables]
        values += of_noises(range(len(noises)))
        return hashlib.sha256(b"".join(np.asarray(v).tobytes() for v in values)).hexdigest()

    def result(self, assessment: Assessment | None = None) -> Result:
        """For the present weights and readings, however they came about."""
        self.check_complete()
        return untraced(lambda: self._result(assessment))

    def _result(self, assessment: Assessment | None) -> Result:
        digest, latest = self.digest(), self._latest
        if not latest or (latest[0], latest[1].iterate.status) != (digest, self.progress.status()):
            laplace, saved = None, self.saved_laplace
            if saved and str(saved["digest"]) == digest:
                laplace = LaplaceApproximation.from_arrays(saved, self.discrete)
            self._latest = latest = (
                digest,
                Result(self.discrete, self.iterate(), assessment, laplace),
            )
        return latest[1]

    def write_heads(self) -> None:
        """Give each evidential head its fitted weights. No field changes."""
        noises = self.discrete.noises
        if any(noise.head_field and not noise.likelihood.objective for noise in noises):
            for index, (weights, _) in self.result().laplace.heads.items():
                noises[index].assign_head(weights)

    def replace_term(self, term: Term) -> None:
        self.problem.terms[term.name], self.saved_laplace, self._latest = term, {}, None
        self.discrete = self.discrete.with_terms(list(self.problem.terms.values()))
        self.incomplete.discard(term.name)
