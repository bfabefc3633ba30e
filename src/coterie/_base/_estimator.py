"""What every estimator shares: input checks, parameter checks and an all-or-nothing `fit`."""

import functools
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Concatenate, ParamSpec, TypeVar

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

import coterie
from coterie._base._numbering import as_fitted, follow_numbering, is_renumbered, renumbered
from coterie._base._shapes import Shapes
from coterie._base._sklearn_internals import Interval
from coterie._common import MetricLike, MetricParams, Table
from coterie.core._data import Rows, as_rows, refuse_sparse, thread_count
from coterie.core._metric import metric_rows, traits_of

COUNT = Interval(Integral, 1, None, closed="left")
METRIC = [str, callable]  # The distance engine knows the names, and lists them in its error.
N_JOBS = [Integral, None]
RECALL = [Interval(Real, 0, 1, closed="right")]
RANDOM_STATE = ["random_state", np.random.Generator]

Model = TypeVar("Model", bound="Estimator")
Arguments = ParamSpec("Arguments")


class Estimator(BaseEstimator):
    """The base of coterie's estimators."""

    n_jobs: int | None
    # Attributes that a saved model leaves out, since `_rebuild` makes them from the others.
    _derived: ClassVar[tuple[str, ...]] = ()

    # Attributes that hold `Rows.stored`.
    _kept_rows: ClassVar[tuple[str, ...]] = ()
    # Whether all its methods accept rows of the compact dtypes without conversion.
    _reads_compact: ClassVar[bool] = False
    # Whether the numeric columns of a mixed table need comparable units. Trees and Gower do not.
    _adds_up_columns: ClassVar[bool] = False
    # Its name after the command line's --method, if it is offered there.
    _method: ClassVar[str | None] = None
    # The parameters that have another default on the command line.
    _flag_defaults: ClassVar[dict[str, Any]] = {}
    # The same, for a column of documents.
    _topic_defaults: ClassVar[dict[str, Any]] = {}
    # If `coterie compare` tries this class by default: its rank, which decides ties, and a function
    # that says whether it suits n rows of d features, which are dense or sparse.
    _comparison: ClassVar[tuple[int, Callable[[int, int, bool], bool]] | None] = None
    # Under metadata routing, scikit-learn 1.10 then sends weights as it does to its own classes.
    _auto_request_sample_weight = True

    def __init_subclass__(cls, **options: Any) -> None:
        if hasattr(cls, "fit_predict"):
            follow_numbering(cls)
        super().__init_subclass__(**options)

    def _rebuild(self) -> None:
        pass

    def _check_saved(self) -> None:
        """Raise unless the loaded model is safe to use. A nested estimator may be unfitted."""
        self._validate_params()
        if is_fitted(self):
            state = Shapes(self, {})
            self._check_saved_features(state)
            self._check_state(state)

    def _check_saved_features(self, state: Shapes) -> None:
        state.count("n_features_in_", "d", least=1)
        if state.has("feature_names_in_"):
            state.array("feature_names_in_", "any", "d")

    def _check_state(self, state: Shapes) -> None:
        """Check each fitted attribute that a method reads: a file may hold anything."""
        raise NotImplementedError

    def _n_threads(self) -> int:
        return thread_count(self.n_jobs)

    def _read(
        self,
        X: Table,
        *,
        reset: bool,
        accept_sparse: bool = True,
        allow_nan: bool = False,
        allow_inf: bool = False,
        compact: bool = False,
    ) -> Rows:
        """Check `X`, and record its features (`reset`) or compare them with those of the fit."""
        if not reset:
            check_is_fitted(self)
        if not accept_sparse:
            refuse_sparse(X, type(self).__name__)
        options = {
            "allow_nan": allow_nan,
            "allow_inf": allow_inf,
            "compact": compact or self._reads_compact,
        }
        plain = type(X) is np.ndarray and not hasattr(self, "feature_names_in_")
        if not plain and hasattr(X, "columns"):
            # Check the names first: a wrong name is a more helpful error than the NaN that it
            # causes.
            validate_data(self, X, reset=reset, skip_check_array=True)
            return as_rows(X, "X", self._n_threads(), **options)
        rows = as_rows(X, "X", self._n_threads(), **options)
        if plain and reset:
            self.n_features_in_ = rows.shape[1]
        elif not plain or rows.shape[1] != self.n_features_in_:
            validate_data(self, np.empty((0, rows.shape[1])), reset=reset, skip_check_array=True)
        return rows

    def _read_columns(self, X: Table, *, reset: bool) -> None:
        """Record or compare the features of a table, and read none of its rows."""
        no_rows = (
            X._meta if hasattr(X, "_meta") and hasattr(X, "columns") else np.empty((0, X.shape[1]))
        )
        validate_data(self, no_rows, reset=reset, skip_check_array=True)

    def _read_for(self, metric: MetricLike, params: MetricParams, X: Table, *, reset: bool) -> Rows:
        """Read a table as `metric` needs it. Fitting on a mixed table sets `categories_`."""
        traits = traits_of(metric)
        if not traits.takes_categories:
            return self._read(
                X, reset=reset, allow_nan=traits.takes_holes, compact=traits.takes_compact
            )
        if not reset:
            check_is_fitted(self)
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
        known = None if reset else self.categories_
        rows = metric_rows(X, "X", metric, params, self._n_threads(), known)
        if not hasattr(X, "columns"):
            validate_data(self, np.empty((0, rows.shape[1])), reset=reset, skip_check_array=True)
        if reset:
            self.categories_: Any = rows.categories
        return rows


def is_fitted(model: object) -> bool:
    return any(name.endswith("_") for name in vars(model))


def tag_metric(tags: Tags, metric: object) -> Tags:
    """Set and return the tags of an estimator that accepts any metric."""
    tags.input_tags.sparse = True
    tags.input_tags.pairwise = tags.input_tags.positive_only = metric == "precomputed"
    traits = traits_of(metric)
    tags.input_tags.allow_nan = traits.takes_holes and not traits.takes_categories
    return tags


def atomic_fit(
    fit: Callable[Concatenate[Model, Arguments], Model],
) -> Callable[Concatenate[Model, Arguments], Model]:
    """Check the parameters, fit a shallow copy, and publish its attributes only on success.

    An error or Ctrl-C then leaves the estimator as it was, provided that `fit` replaces arrays
    rather than writing into them.
    """

    @functools.wraps(fit)
    def run(self: Model, /, *args: Any, **kwargs: Any) -> Model:
        self._validate_params()
        draft = object.__new__(type(self))
        draft.__dict__.update(vars(as_fitted(self) if is_renumbered(self) else self))
        fit(draft, *args, **kwargs)
        if is_renumbered(self) and fit.__name__ == "partial_fit":
            draft = renumbered(draft, self._numbering.numbers)
        self.__dict__ = draft.__dict__
        return self

    return run


def as_configured(matrix: Any) -> Any:
    """Return a CSR matrix or array, whichever scikit-learn's `sparse_interface` asks for."""
    as_array = get_config().get("sparse_interface") == "sparray"
    return (csr_array if as_array else csr_matrix)(matrix)


def public_estimators() -> list[type[Estimator]]:
    """Return the estimator classes that `coterie` exports. It imports them all."""
    exported = (getattr(coterie, name) for name in dir(coterie) if name[0].isupper())
    return [kind for kind in exported if isinstance(kind, type) and issubclass(kind, Estimator)]
