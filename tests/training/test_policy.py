"""The stopping policy, loaded by its path: neither the package nor TensorFlow is imported."""

import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

PATH = Path(__file__).parents[2] / "keras_pinn_uq/training/policy.py"
policy = SimpleNamespace(**runpy.run_path(str(PATH)))
Action, Verdict = policy.Action, policy.Verdict
STALL = (1e-6,) * 8


def review(error=1e-3, step=0.0, statistical=0.0, loss=1e-6, **others):
    return policy.Review(loss, (policy.Errors(step, error, statistical),), **others)


def history(latest, losses=(), status=None, **others):
    return policy.History(latest, policy.Status(tolerance=1e-4, **status or {}), losses, **others)


def test_it_needs_no_tensorflow():
    code = f"import runpy, sys; runpy.run_path({str(PATH)!r}); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


GOOD, NOISY = review(1e-5), review(1e-3, 1e-4, 1e-2)
COMPROMISE = review(1e-5, reducible=0, forced_residual=0.01, relative_residual=0.01)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (history(review()), Action.CONTINUE),
        (history(GOOD), Action.CONFIRM),
        (history(GOOD, thorough=GOOD), Verdict.TOLERANCE_MET),
        (history(GOOD, thorough=review()), Action.CONTINUE),
        (history(GOOD, thorough=replace(GOOD, undetermined=True)), Verdict.UNDETERMINED),
        (history(GOOD, STALL, noise_frozen=True), Action.WAIT),
        (history(GOOD, just_warmed_up=True), Action.CONTINUE),
        (history(GOOD, reweighted=True), Action.CONTINUE),
        (history(NOISY, thorough=NOISY, nested=True), Verdict.NOISE_LIMITED),
        (history(review(1e-3, 0.1, 1e-2, trust_ratio=1), nested=True), Action.MOVE_UNKNOWNS),
        (history(review(0.5, 9, 1e-2, trust_ratio=1), nested=True), Action.CONTINUE),
        (history(review(), status={"outer_steps": 81}), Verdict.STALLED),
        (history(review(), mis_scaled=True), Action.RESCALE),
        (history(COMPROMISE), Action.CONTINUE),
        (history(COMPROMISE, STALL), Verdict.CONFLICT),
        (history(COMPROMISE, STALL, coarsest=True, refinable=True), Action.REFINE),
        (history(review(), STALL[:2], training_loss=1e-9), Action.ADD_POINTS),
        (history(review(), STALL[:3], refinable=True), Action.CONTINUE),
        (history(review(), STALL[:4], refinable=True), Action.REFINE),
        (history(review(), STALL[:7], may_add_points=False), Action.CONTINUE),
        (history(review(), STALL, may_add_points=False), Verdict.STALLED),
    ],
)
def test_each_situation_gets_its_action(case, expected):
    assert policy.decide(case) is expected


@given(st.floats(5.1e-5, 1e9) | st.just(float("nan")), st.booleans())
def test_an_error_above_the_tolerance_never_converges_without_noise(error, nested):
    case = history(GOOD, STALL, thorough=review(error), nested=nested)
    assert policy.decide(case) not in (Verdict.TOLERANCE_MET, Verdict.NOISE_LIMITED)


@given(st.booleans(), st.sampled_from([1e-3, 0.5]), st.sampled_from([0, 1]))
def test_a_fit_that_never_improves_ends(overfitted, error, reducible):
    latest = review(error, reducible=reducible, relative_residual=error)
    case = history(latest, training_loss=1e-9 if overfitted else 1)
    for _ in range(200):
        if isinstance(outcome := policy.decide(case), Verdict):
            break
        status, losses = policy.advanced(case, outcome)
        case = replace(case, status=status, losses=losses)
    assert outcome in (Verdict.STALLED, Verdict.CONFLICT)


def test_a_verdict_does_not_pass_to_other_weights():
    status = {"verdict": Verdict.TOLERANCE_MET, "loss": 1e-6}
    assert policy.confirmed(history(GOOD, status=status)) is Verdict.TOLERANCE_MET
    for changed in (review(1e-2), replace(GOOD, loss=1e-3)):
        assert policy.confirmed(history(changed, status=status)) is Verdict.UNFINISHED


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (history(GOOD), Verdict.TOLERANCE_MET),
        (history(COMPROMISE), Verdict.CONFLICT),
        (history(review()), Verdict.TOO_LARGE),
        (history(review(), (1e-2, 1e-1), {"local_tolerance": 1e-9}, refinable=True), Action.REFINE),
        (
            history(review(), (1e-3, 1e-3), {"local_tolerance": 1e-9}, refinable=True),
            Verdict.STALLED,
        ),
        (history(review(), (), {"local_tolerance": 1e-12}, refinable=True), Verdict.STALLED),
    ],
)
def test_splines_tighten_while_that_helps(case, expected):
    assert policy.decide_on_splines(case) is expected
