from numpydoc.docscrape import NumpyDocString

from cmote._utils.docstrings import inherit_docstring
from cmote._utils.param_validation import TableParamsMixin, method, setting


def get_entries(documented, section):
    return {entry.name: entry.desc for entry in NumpyDocString(documented.__doc__)[section]}


def test_subclass_inherits_only_undocumented_parameters():
    @method
    class Example(TableParamsMixin):
        """Summary.

        Parameters
        ----------
        scale : bool
            Overridden.
        size : int
            First paragraph.

            Second paragraph.

        Examples
        --------
        >>> Example()
        """

        size: int = setting(1)

    inherited = get_entries(TableParamsMixin, "Parameters")
    own = {"scale": ["Overridden."], "size": ["First paragraph.", "", "Second paragraph."]}
    assert get_entries(Example, "Parameters") == inherited | own
    assert NumpyDocString(Example.__doc__)["Examples"] == [">>> Example()"]


def test_function_inherits_only_parameters_in_its_signature():
    @inherit_docstring(TableParamsMixin)
    def fit_model(*, n_jobs=None):
        """Summary."""

    assert list(get_entries(fit_model, "Parameters")) == ["n_jobs"]
