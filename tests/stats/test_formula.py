import unicodedata
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import infoshape_dask as isd
from infoshape_dask.stats.formula import Formula, term_name
from tests.analyses.statistics.studies import unbalanced

MASS = np.linspace(1, 9, 40)


@pytest.fixture(scope="module")
def cohort():
    extra = {
        "body mass (g)": MASS,
        "body": MASS**2,
        "espèce": np.arange(40) % 2 == 0,
        "log": MASS,
        "pen": np.arange(40) % 4,
    }
    return unbalanced(0).assign({name: ("specimen", values) for name, values in extra.items()})


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("kind * sex", "kind, sex, kind:sex"),
        ("~ sex:kind + kind + 1", "kind, sex:kind"),
        ("shape ~ kind / sex", "kind, kind:sex"),
        ("kind + sex %in% kind", "kind, kind:sex"),
        ("(age + kind + sex)^2 - age:sex", "age, kind, sex, age:kind, kind:sex"),
        ("age + I(age^2) + as.factor(pen)", "age, I(age^2), as.factor(pen)"),
        ("log(body mass (g)) * espèce + body", "log(body mass (g)), espèce, body, log(body mass (g)):espèce"),
        ("`body mass (g)` + log(log)", "body mass (g), log(log)"),
        (unicodedata.normalize("NFD", "espèce"), "espèce"),
    ],
)
def test_terms_are_named_and_ordered_as_in_r(cohort, text, terms):
    assert ", ".join(map(term_name, Formula.parse(text, cohort).terms)) == terms


def test_arithmetic(cohort):
    (found,) = Formula.parse("I(sqrt(body) / 2 - -log10(`body mass (g)`)^2)", cohort).predictors.values()
    assert_allclose(found.values, MASS / 2 + np.log10(MASS) ** 2)


@pytest.mark.parametrize(
    "code",
    [
        "open('{}', 'w')",
        "age + I(open('{}', 'w'))",
        "{{open('{}', 'w')}}",
        "log(age.tofile('{}'))",
        "I(__import__('pathlib').Path('{}').touch())",
        "C(kind, [open('{}', 'w') for age in kind])",
    ],
)
def test_nothing_runs(cohort, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    named = cohort.assign(w=cohort.age, pathlib=cohort.age)  # so that the words pass for columns
    for written in (code.format("age"), code.format("1").replace("'w'", "'\\x77'")):
        with pytest.raises(isd.InfoshapeError):
            Formula.parse(written, named)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kind + Age", "no column 'Age'; it has:.*age"),
        ("kind +", "cannot read"),
        ("kind - 1", "always has an intercept"),
        ("1", "0 terms"),
        ("log(kind)", "needs numbers"),
        ("log(age)", r"specimen \d.*log\(age\) is not a finite number"),
        ("poly(age, 2)", r"cannot use poly\(age, 2\).*I\(x\^2\)"),
        ("((age + kind + sex + pen + body)^6)^9", "too many terms"),
        ("*".join(f"I(age^{power})" for power in range(40)), "too many terms"),
    ],
)
def test_faults_are_named(cohort, text, cause):
    with pytest.raises(isd.InfoshapeError, match=cause):
        Formula.parse(text, cohort)


@given(
    st.lists(st.sampled_from([*"+-*/:^()`~|.,2{}'", "age", "kind", "log(", "I(", " %in% ", " "]), max_size=9)
)
def test_any_text_gives_terms_or_a_message(cohort, pieces):
    with suppress(isd.InfoshapeError):
        assert Formula.parse("".join(pieces), cohort).terms


def test_numbers_that_look_like_codes_are_pointed_out(cohort):
    (note,) = Formula.parse("age + pen + factor(pen) + body", cohort).codes_noted()
    assert "write factor(pen)" in note
