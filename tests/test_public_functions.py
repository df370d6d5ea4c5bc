"""What an editor and `help` show of the public functions is true."""

import doctest
import inspect
import re

import pytest

import infoshape_dask as isd
from infoshape_dask.analyses.distances.measure import MetricOptions

FUNCTIONS = [name for name in isd.__all__ if inspect.isfunction(getattr(isd, name))]
# In `validate` these stand for "the clustering's own", and the clustering for "the job's latest".
OTHER_DEFAULTS = {"validate": {"clustering", *MetricOptions.model_fields}}


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if hasattr(getattr(isd, name), "options")])
def test_keywords_have_their_options_defaults(name):
    function = getattr(isd, name)
    parameters = inspect.signature(function).parameters
    for key, field in function.options.model_fields.items():
        if key not in OTHER_DEFAULTS.get(name, ()):
            assert parameters[field.alias or key].default == (
                inspect.Parameter.empty if field.is_required() else field.default
            )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_is_typed_and_described_and_the_example_runs(name, tmp_path, monkeypatch):
    function = getattr(isd, name)
    text = inspect.getdoc(function)
    listed = re.search(r"^Parameters\n-+\n(.*?)\n\nReturns\n-+\n", text, re.DOTALL | re.MULTILINE)[1]
    described = [key for line in re.findall(r"^\w.*", listed, re.MULTILINE) for key in line.split(", ")]
    parameters = inspect.signature(function).parameters.values()
    assert described == [each.name for each in parameters]
    assert not [each for each in parameters if each.annotation is each.empty or each.kind is each.VAR_KEYWORD]
    monkeypatch.chdir(tmp_path)
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, {"isd": isd}, name, None, 0)
    )
    assert outcome.attempted
    assert not outcome.failed


def test_a_mistyped_keyword_gets_advice():
    with pytest.raises(isd.InfoshapeError, match="did you mean 'restarts'"):
        isd.kmeans(isd.simulate(9), 2, restart=3)
