"""Formulas such as `log(centroid_size) * species`. They come with submitted jobs, so they are read and never run.

formulaic expands the operators into terms. It sees a stand-in for each column's name, and evaluates nothing: a
transformation is worked out here, from a short list of functions.
"""

import ast
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import and_
from typing import Any, Self

import numpy as np
import xarray as xr

from infoshape_dask import schema
from infoshape_dask.cohorts.flags import FEW, fitted_flags, refuse, told
from infoshape_dask.engine import columns, summaries
from infoshape_dask.engine.columns import Column
from infoshape_dask.engine.levels import distinct
from infoshape_dask.errors import InfoshapeError
from infoshape_dask.geometry.arrays import Array
from infoshape_dask.stats.predictors import Predictor
from infoshape_dask.stats.sizes import MEASURED

# The names of the predictors that a term multiplies.
Term = tuple[str, ...]

MAX_LENGTH = 1000  # characters
MAX_TERMS = 64
_MOST_EXPANDED = 20_000  # terms at any point of the expansion, by a bound that counts repeats
_FUNCTIONS: dict[str, Callable[[Array], Any]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
    "I": np.asarray,
}
_FACTORS = ("factor", "as_factor", "C")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
}
_STAND_IN = re.compile(r"_column\d+_")
_CODE = re.compile(r"(?:^|[\W_])(?:id|code|group|label|site|class|type|individual)$", re.IGNORECASE)
_FEW_VALUES = 12


@dataclass(frozen=True)
class Formula:
    """The terms of a model that also has an intercept, in R's order, and their predictors by name."""

    terms: tuple[Term, ...]
    predictors: dict[str, Predictor]

    @classmethod
    def parse(cls, text: str, cohort: xr.Dataset, factors: Collection[str | None] = ()) -> Self:
        """The formula `text` on an aligned cohort. The columns in `factors` are so even if they hold numbers."""
        reader = _Reader(cohort, factors)
        text = reader.disguised(text)
        expanded = _expanded(text)
        written = sorted({part for term in expanded for part in term}, key=lambda part: _place(part, text))
        found = {part: reader.predictor(part) for part in written}
        terms = (tuple(found[part].name for part in written if part in term) for term in expanded)
        return cls(tuple(sorted(terms, key=len)), {each.name: each for each in found.values()})

    @classmethod
    def of(cls, *predictors: Predictor) -> Self:
        """The sum of some predictors."""
        named = {each.name: each for each in predictors}
        return cls(tuple((name,) for name in named), named)

    def only(self, terms: Iterable[Term]) -> Self:
        """The formula with just these terms."""
        terms = tuple(terms)
        used = {name for term in terms for name in term}
        return type(self)(terms, {name: each for name, each in self.predictors.items() if name in used})

    def factors(self, term: Term) -> Term:
        return tuple(name for name in term if self.predictors[name].levels is not None)

    def covariates(self, term: Term) -> Term:
        return tuple(name for name in term if self.predictors[name].levels is None)

    def is_circular(self, term: Term) -> bool:
        return any(self.predictors[name].circular for name in term)

    def complete(self, cohort: xr.Dataset) -> tuple[Column, list[str]]:
        """The specimens that the model is fitted to, and notes on those that it is not, and on the predictors."""
        kept, notes = columns.given(fitted_flags(cohort)), list[str]()
        for each in self.predictors.values():
            notes += each.notes
            blank = np.isnan(each.values)
            if lines := told(cohort, kept & blank, f"left out for a blank in {each.name}", most=FEW):
                kept, notes = kept & ~blank, notes + lines
                if not summaries.count(kept):
                    raise InfoshapeError(f"no specimen is left that has a value of {each.name}")
        return kept, notes

    def codes_noted(self) -> list[str]:
        """A note for each covariate that looks like the codes of groups."""
        return [
            f"{each.name} holds numbers, so it was given one slope. If they are the codes of groups, write "
            f"factor({each.name})."
            for each in self.predictors.values()
            if each.levels is None and each.name == each.column and _looks_like_codes(each)
        ]


def term_name(term: Term) -> str:
    return ":".join(term)


def _looks_like_codes(predictor: Predictor) -> bool:
    if summaries.count(np.isfinite(predictor.values) & (predictor.values != np.rint(predictor.values))):
        return False
    if _CODE.search(predictor.name):
        return True
    values = distinct(predictor.values, _FEW_VALUES + 1)
    return bool(np.isfinite(values).sum() <= min(_FEW_VALUES, len(predictor.values) / 2))


def _place(part: str, text: str) -> int:
    """Where a predictor is first written. formulaic spaces its operators anew."""
    found = re.search(rf"(?<!\w\(){re.escape(part.replace(' ', ''))}", text.replace(" ", ""))
    return found.start() if found else len(text)


def _expanded(text: str) -> list[list[str]]:
    from formulaic.errors import FormulaicError  # type: ignore[import-untyped]
    from formulaic.parser import DefaultFormulaParser  # type: ignore[import-untyped]

    if re.search(r"(?:^|\+)\s*0\s*(?:$|\+)|-\s*1\s*(?:$|\+)", text):
        raise InfoshapeError("formula: the model always has an intercept, the mean shape")
    parser = DefaultFormulaParser(include_intercept=False, feature_flags=set())
    try:
        _bound(parser.get_ast(text))
        terms = [[part.expr for part in term.factors] for term in parser.get_terms(text).root]
    except (FormulaicError, SyntaxError, LookupError, AttributeError, TypeError, ValueError, RecursionError):
        raise InfoshapeError(
            "formula: cannot read it. Join columns with +, *, : or /, as in log(centroid_size) * species"
        ) from None
    terms = [term for term in terms if term != ["1"]]
    if not 0 < len(terms) <= MAX_TERMS:
        raise InfoshapeError(f"formula: it has {len(terms):,} terms, and needs from 1 to {MAX_TERMS}")
    return terms


def _bound(node: Any) -> int:
    """At least the number of terms that a part of the formula expands to. Too many are refused unexpanded."""
    if not hasattr(node, "operator"):
        return 1
    sizes = [_bound(part) for part in node.args]
    if node.operator.symbol == "**":
        size = max(sizes[0], 2) ** min(int(str(node.args[1])), MAX_TERMS)
    else:
        size = sum(sizes) if node.operator.symbol in "+-" else (sizes[0] + 1) * (sizes[1] + 1) - 1
    if size > _MOST_EXPANDED:
        raise InfoshapeError(f"formula: it expands to too many terms; the limit is {MAX_TERMS}")
    return int(size)


class _Reader:
    """Replaces the names of a cohort's columns by stand-ins, and works out what is written with those."""

    def __init__(self, cohort: xr.Dataset, factors: Collection[str | None]) -> None:
        self.cohort, self.factors = cohort, factors
        names = [
            MEASURED,
            *(str(key) for key, item in cohort.variables.items() if item.dims == ("specimen",)),
        ]
        self.known = {unicodedata.normalize("NFC", name): name for name in names}
        self.columns: dict[str, str] = {}  # by stand-in

    def disguised(self, text: str) -> str:
        """A name may stand in backticks, and otherwise the longest that fits is meant."""
        bare = sorted((name for name in self.known if re.search(r"[^\W\d]", name)), key=len, reverse=True)
        names = rf"`([^`]*)`|(?<![\w.])({'|'.join(map(re.escape, bare))})(?![\w.]|\s*\()"
        text = re.sub(r"^\s*(?:shape|coords|coordinates)?\s*~", "", unicodedata.normalize("NFC", text))
        text = re.sub(names, self._stand_in, text).replace("as.factor", "as_factor").replace("^", "**")
        for word in re.finditer(r"(?<![\w.%])[^\W\d][\w.]*(?![\w.%]|\s*\()", text):
            if word[0] not in self.columns:
                schema.column(self.cohort, word[0])  # names the columns that there are
        return " ".join(text.split())

    def _stand_in(self, match: re.Match[str]) -> str:
        name = match[2] or match[1]
        name = self.known.get(name, name)
        key = next(
            (key for key, each in self.columns.items() if each == name), f"_column{len(self.columns)}_"
        )
        self.columns[key] = name
        return key

    def predictor(self, written: str) -> Predictor:
        name = written.replace(" ** ", "^").replace(" / ", "/").replace("as_factor", "as.factor")
        name = _STAND_IN.sub(lambda match: self.columns.get(match[0], match[0]), name)
        try:
            tree = ast.parse(written, mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            raise InfoshapeError(f"formula: cannot read {name}") from None
        match tree:
            case ast.Name(key) if key in self.columns:
                return Predictor.of(self.cohort, self.columns[key], self.columns[key] in self.factors)
            case ast.Call(ast.Name(function), [ast.Name(key)], []) if (
                function in _FACTORS and key in self.columns
            ):
                return replace(Predictor.of(self.cohort, self.columns[key], True), name=name)
        parts: list[Predictor] = []
        values = self._numbers(tree, name, parts)
        if not parts:
            raise InfoshapeError(f"formula: {name} names no column")
        given = reduce(and_, (~np.isnan(part.values) for part in parts), fitted_flags(self.cohort))
        refuse(self.cohort, given & ~np.isfinite(values), f"{name} is not a finite number")
        notes = tuple(note for part in parts for note in part.notes)
        return Predictor(name, values, inputs=tuple(part.column for part in parts), notes=notes)

    def _numbers(self, node: ast.expr, name: str, parts: list[Predictor]) -> Any:
        """The value of some arithmetic. The columns that it reads are added to `parts`."""
        match node:
            case ast.Constant(int() | float() as number):
                return np.float64(str(number + 0))
            case ast.Name(key) if key in self.columns:
                parts.append(Predictor.of(self.cohort, self.columns[key]))
                if parts[-1].levels is not None:
                    raise InfoshapeError(
                        f"formula: {name} needs numbers, and {parts[-1].name} holds categories"
                    )
                return parts[-1].values
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return _applied(_OPERATORS[type(operator)], self._numbers(operand, name, parts))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                sides = (self._numbers(side, name, parts) for side in (left, right))
                return _applied(_OPERATORS[type(operator)], *sides)
            case ast.Call(ast.Name("scale"), [argument], []):
                with np.errstate(all="ignore"):
                    offsets, _, deviation = summaries.standardised(
                        np.atleast_1d(self._numbers(argument, name, parts)), 1
                    )
                return _applied(np.divide, offsets, deviation)
            case ast.Call(ast.Name(function), [argument], []) if function in _FUNCTIONS:
                return _applied(_FUNCTIONS[function], self._numbers(argument, name, parts))
        raise InfoshapeError(
            f"formula: cannot use {name}. There are factor(x), arithmetic such as I(x^2), and the functions "
            f"{', '.join(list(_FUNCTIONS)[:-1])}, scale"
        )


def _applied(function: Callable[..., Any], *operands: Any) -> Any:
    """`function` of columns and single numbers. What is not finite is refused later, so NumPy need not warn."""
    if not columns.is_lazy(*operands):
        return _quietly(function, *operands)
    like = next(filter(columns.is_lazy, operands))
    whole = (each if np.shape(each) == like.shape else np.full_like(like, each) for each in operands)
    return columns.derived(partial(_quietly, function), float, *whole)


def _quietly(function: Callable[..., Any], *operands: Any) -> Any:
    with np.errstate(all="ignore"):
        return function(*operands)
