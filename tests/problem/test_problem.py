"""What a `Problem` accepts, and how it refuses the rest."""

import pytest
import sympy as sp
import tensorflow as tf

import keras_pinn_uq as pq
from tests.problems import LEFT, LINE, t, u, x

k = sp.Symbol("k")
ONE = pq.Unknown(1)


@pytest.mark.parametrize(
    ("term", "unknowns", "message"),
    [
        (pq.Equation(u.diff(x), k), {}, r"law.*'k' is neither"),
        (pq.Equation(u.diff(x), 1), {k: ONE}, r"'k' is used in no term"),
        (pq.Equation(u, sp.Symbol("x", positive=True)), {}, r"both named 'x'"),
        (pq.Equation(u, sp.Symbol("law")), {"law": ONE}, r"'law' is both"),
        (pq.Equation(u, u.subs(x, 2)), {}, r"law.*2"),
        (pq.Equation(u, "x + 1"), {}, r"law.*'x \+ 1'"),
        (pq.Equation(u == 1), {}, r"law.*=="),
        (pq.Equation(u, sp.I), {}, r"law.*real"),
        (pq.Equation(u, float("nan")), {}, r"law.*finite"),
        (pq.Equation(u, sp.zeta(x)), {}, r"law.*zeta"),
        (pq.Equation(u, sp.Integral(u, x)), {}, r"law.*integrals"),
        (pq.Equation(u.func, 1), {}, r"law.*apply"),
        (pq.Equation(x, 1), {}, r"law.*constrains nothing"),
        (pq.Equation(u, 1, on=pq.Box({x: (0, 2)})), {}, r"law.*region"),
        (pq.Residual(lambda at, fields, tape: fields["v"]), {}, r"law.*'v'"),
        (pq.Residual(lambda at, fields, tape: tf.reduce_sum(fields["u"])), {}, r"law.*\(N,\)"),
    ],
)
def test_refusals_name_the_cause(term, unknowns, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pq.Problem(LINE, {"law": term, "start": pq.Equation(u, 0, on=LEFT)}, unknowns)


def test_a_face_outside_the_domain_is_refused():
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        LINE.at(x, 2)


def test_a_substituted_field_is_not_a_second_field():
    field = sp.Function("u")(x, t)
    equation = pq.Equation(field.diff(t), field.subs(x, 0) + field.diff(x).subs(x, 1))
    assert pq.Problem(pq.Box({x: (0, 1), t: (0, 1)}), {"e": equation}).fields == {"u": ("x", "t")}


def test_fields_are_alphabetical_unless_listed():
    p = sp.Function("p")(x)
    terms = {"sum": pq.Equation(u + p, 1)}
    assert list(pq.Problem(LINE, terms).fields) == ["p", "u"]
    assert list(pq.Problem(LINE, terms, fields=[u, p]).fields) == ["u", "p"]
