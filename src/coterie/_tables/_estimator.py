"""Any clusterer or classifier, on a table as people keep it."""

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from coterie._base import (
    Estimator,
    HasMethods,
    Shapes,
    StrOptions,
    as_fitted,
    atomic_fit,
    cluster_count,
    require,
)
from coterie._common import Doubles, Indices, Labels, Table
from coterie._tables._adapting import default_impute
from coterie._tables._aligning import align_groups, carried_over, numbers_taken
from coterie._tables._fitting import classify_rows, cluster_rows
from coterie._tables._model import TableRecord, rows_by_group
from coterie._tables._notices import extreme_notices
from coterie._tables._saved import check_table_model
from coterie._tables._scaling import SCALES
from coterie.cluster._align import labels_by
from coterie.core._data import as_weights, check_shape, column_names

_NAMES = [str, "array-like", None]
# The readers speak of the command line's flags.
_IN_PYTHON_WORDS = [
    (r"give --na .* if it means", "make it null if it means"),
    (r"set --(decimal|thousands)[^,]*", "write it as a plain number"),
    (r"--(impute|scale) (\w+) or (\w+)", r"set \1='\2' or '\3'"),
    (r"--scale (\w+)", r"scale='\1'"),
    (r"--(columns|by|metric|impute)\b", r"`\1`"),
    (r"--exclude\b", "`exclude`"),
]


def _in_python_words(message: str) -> str:
    for pattern, words in _IN_PYTHON_WORDS:
        message = re.sub(pattern, words, message)
    return message


def _wraps(method: str) -> Callable[["TableModel"], bool]:
    return lambda model: hasattr(model.estimator, method)


class TableModel(Estimator):
    """A clusterer or classifier for a pandas, Polars or Arrow table, as on the command line.

    It leaves out identifiers, dates and text that the estimator cannot take, scales the numbers,
    and finds the columns of new rows by name. Its notices are warnings. It needs PyArrow.

    Parameters
    ----------
    estimator : a clusterer, a mixture or a classifier, of any library
    columns : list of str, optional
        Use just these, even text, identifiers or dates. Dates count days, and text becomes a column
        of 0 and 1 for each value unless the estimator takes categories.
    exclude : list of str, optional
    by : str or list of str, optional
        Scale and fit the rows of each group by themselves.
    scale : {"auto", "standard", "range", "robust", "quantile", "none"}, default="auto"
        By mean and deviation; to between 0 and 1; by median and interquartile range; or to ranks
        between 0 and 1. "auto" is "standard", but "none" for arrays, trees and metrics such as
        cosine. Under "haversine" the table has degrees.
    impute : {"mean", "median", "method"}, optional
        Fill in missing cells, or leave them to the estimator. By default their rows are not used,
        except under "gower" and by `KPrototypes`.

    Attributes
    ----------
    columns_ : list of str
    left_out_ : dict from column to reason
    groups_ : list of tuples of str
        The keys of the groups that have a fit. Without `by` there is one, the empty tuple.
    estimators_ : list, by group
    center_, scale_ : arrays of shape (n_groups, n_columns)
        The estimators see (value - center) / scale. Under "quantile" they are 0 and 1.
    cluster_centers_ : array of shape (n_clusters, n_columns)
        The estimator's, in the table's own units and categories. Only without `by`, and without
        text that became columns of 0 and 1.
    labels_ : array of shape (n_samples,)
        Of a clusterer; -1 for noise and for a row that can have no label.
    classes_ : array
        Of a classifier. For a row that can have no label, it raises a `ValueError`.

    Examples
    --------
    >>> from coterie import KMeans
    >>> table = {"id": [1, 2, 3, 4, 5], "age": [21, 25, 60, 64, 66], "town": list("abbca")}
    >>> model = TableModel(KMeans(2, random_state=0)).fit(table)
    >>> model.columns_, model.predict({"age": [22, None, 70]})
    (['age'], array([ 1, -1,  0], dtype=int32))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "get_params"])],
        "columns": _NAMES,
        "exclude": _NAMES,
        "by": _NAMES,
        "scale": [StrOptions({"auto", *SCALES})],
        "impute": [StrOptions({"mean", "median", "method"}), None],
    }
    _derived = ("columns_", "groups_", "estimators_", "center_", "scale_", "classes_")

    def __init__(
        self,
        estimator: Any,
        *,
        columns: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        scale: str = "auto",
        impute: str | None = None,
    ) -> None:
        self.estimator = estimator
        self.columns = columns
        self.exclude = exclude
        self.by = by
        self.scale = scale
        self.impute = impute

    @atomic_fit
    def fit(
        self, X: Table, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit to a data frame, a dict of columns, or an array with the columns x0, x1 and so on."""
        classifies = is_classifier(self.estimator)
        if is_regressor(self.estimator) or not (
            classifies or hasattr(self.estimator, "fit_predict")
        ):
            raise TypeError(
                f"estimator must be a clusterer or a classifier, not {self.estimator!r}"
            )
        if get_tags(self.estimator).input_tags.pairwise:
            raise ValueError("A table's columns are features, not precomputed pairs; name a metric")
        with self._reading(X, reset=True) as cells:
            from coterie._tables._features import group_keys
            from coterie._tables._preparing import Wishes, key_columns, prepare

            n, by = cells.table.n_rows, key_columns(cells, _names(self.by, cells))
            weights = as_weights(sample_weight, n)
            target = self._target(y, n) if classifies else None
            scale = None if self.scale == "auto" else self.scale
            impute = self.impute or default_impute(self.estimator)
            wishes = Wishes(_names(self.columns, cells), _names(self.exclude, cells), scale, impute)
            prepared = prepare(cells, clone(self.estimator), by, "groups", wishes, None)
            for place in {column.place for column in prepared.columns}:
                cells.table.place_of(cells.table.names[place], "the model")
            rows, kept = prepared.features.X, np.asarray(prepared.features.kept)
            keys, groups = (
                group_keys(prepared.features.keys, by) if by else ([tuple[str, ...]()], None)
            )
            record, encoded = prepared.scaled(rows, groups)
            weights = None if weights is None else weights[kept]
            if target is None:
                labels, fitted = cluster_rows(prepared.estimator, encoded, groups, weights)
                self.labels_ = np.full(n, -1, np.int32)
                self.labels_[kept] = labels
                # Each row's place in `groups_`. Any will do for a row that has no label.
                self._groups = np.zeros(n, np.int32)
                self._groups[kept] = (
                    0 if groups is None else np.searchsorted([*fitted], groups) % len(fitted)
                )
                sizes = dict(zip(*np.unique(labels, return_counts=True), strict=True))
                cells.table.notices += [] if by else extreme_notices(record, rows, labels, sizes)
            else:
                self.__dict__.pop("labels_", None)
                fitted = classify_rows(
                    prepared.estimator, encoded, target[kept], groups, keys, weights
                )
                record.classes = np.unique(
                    np.concatenate([own.classes_ for own in fitted.values()])
                )
        self._record = record.for_groups([column.name for column in by], keys, fitted)
        self.left_out_ = dict(prepared.left_out)
        self._rebuild()
        return self

    @available_if(lambda model: not is_classifier(model.estimator))
    def fit_predict(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """Fit a clusterer, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    @available_if(_wraps("predict"))
    def predict(self, X: Table) -> NDArray[Any]:
        """Each row's cluster or class."""
        n, parts = self._inputs(X)
        classes = self._record.classes
        labels = np.full(n, -1, np.int32) if classes is None else np.empty(n, classes.dtype)
        for rows, estimator, features in parts:
            labels[rows] = estimator.predict(features)
        return labels

    @available_if(_wraps("predict_proba"))
    def predict_proba(self, X: Table) -> Doubles:
        """Each row's probability of each cluster or class. A row with no label has NaN."""
        return self._table_of("predict_proba", X, 0)

    @available_if(_wraps("decision_function"))
    def decision_function(self, X: Table) -> Doubles:
        """The classifier's scores."""
        return self._table_of("decision_function", X, -np.inf)

    @available_if(_wraps("transform"))
    def transform(self, X: Table) -> Doubles:
        """The distance from each scaled row to each center. A row with no label has NaN."""
        return self._table_of("transform", X, np.inf)

    @available_if(_wraps("transform"))
    def fit_transform(
        self, X: Table, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Doubles:
        """Fit, and return the distances."""
        return self.fit(X, y, sample_weight).transform(X)

    @available_if(_wraps("score"))
    def score(
        self, X: Table, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """A classifier's accuracy, or a clusterer's own score of the rows that it can label."""
        if is_classifier(self):
            return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))
        n, parts = self._inputs(X)
        weights, scores, totals = as_weights(sample_weight, n), [], []
        for rows, estimator, features in parts:
            weighing = {} if weights is None else {"sample_weight": weights[rows]}
            scores.append(estimator.score(features, **weighing))
            totals.append(len(rows) if weights is None else weights[rows].sum())
        if not scores:
            raise ValueError("No row of X can have a label; fill in its missing cells")
        # A density's score is a mean, and an inertia is a sum.
        is_mean = hasattr(self.estimator, "score_samples")
        return float(np.average(scores, weights=totals) if is_mean else sum(scores))

    @property
    def cluster_centers_(self) -> NDArray[Any]:
        record = self._record
        if record.by or record.one_hot:
            raise AttributeError("With `by` or encoded text, see the centers of `estimators_`")
        centers = record.in_own_units(record.estimators[0].cluster_centers_, 0)
        texts = {at: levels for at, levels in enumerate(record.levels) if levels is not None}
        table = centers.astype(object) if texts else centers
        for at, levels in texts.items():
            places = np.nan_to_num(centers[:, at], nan=-1).astype(np.intp)
            table[:, at] = np.array([*levels.tolist(), None], object)[places]
        return table

    def __sklearn_tags__(self) -> Tags:
        tags, own = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type, tags.target_tags.required = (
            own.estimator_type,
            own.target_tags.required,
        )
        tags.classifier_tags, tags.transformer_tags = own.classifier_tags, own.transformer_tags
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64"]
        tags.input_tags.string = True
        tags.input_tags.allow_nan = bool(self.impute) or not is_classifier(self.estimator)
        return tags

    @contextlib.contextmanager
    def _reading(self, X: Table, *, reset: bool) -> Iterator[Any]:
        """The cells of `X`. Errors and notices name parameters in place of flags."""
        from coterie._tables._frames import cells_of

        if lazy := next((name for name in ("collect", "compute") if hasattr(type(X), name)), None):
            raise TypeError(f"X is a lazy table; call its {lazy}() first")
        is_named = isinstance(X, dict) or column_names(X) is not None
        if not is_named and not hasattr(X, "tocsr"):
            X = self._as_array(X, reset=reset)
        cells = cells_of(X)
        if reset and is_named:
            self.n_features_in_ = len(cells.table.names)
            self.feature_names_in_ = np.array(cells.table.names, object)
        try:
            yield cells
        except ValueError as error:
            error.args = tuple(_in_python_words(str(part)) for part in error.args)
            raise
        for notice in dict.fromkeys(cells.table.notices):
            warnings.warn(_in_python_words(notice), stacklevel=5)

    def _as_array(self, X: Table, *, reset: bool) -> NDArray[Any]:
        if not reset and hasattr(self, "feature_names_in_"):
            raise ValueError(
                "This TableModel finds its columns by name; pass a table, not an array"
            )
        array = np.asarray(X)
        if array.dtype.kind in "OUS":
            array = np.asarray(X, object)
            self._read_columns(np.empty(check_shape(array.shape, "X")), reset=reset)
            return array
        return self._read(array, reset=reset, allow_nan=True).values

    def _n_threads(self) -> int:
        return 1

    def _target(self, y: ArrayLike | None, n: int) -> NDArray[Any]:
        if y is None:
            raise ValueError("TableModel requires y to be passed, but the target y is None")
        if len(target := column_or_1d(y, warn=True)) != n:
            raise ValueError(
                f"y has {len(target)} classes for the {n} rows of X; give one for each"
            )
        return target

    def _inputs(self, X: Table) -> tuple[int, list[tuple[Indices, Any, Table]]]:
        check_is_fitted(self)
        with self._reading(X, reset=False) as cells:
            from coterie._tables._applying import NewRows

            parts = list((new := NewRows(self._record, cells)).inputs())
        is_labelled = np.zeros(cells.table.n_rows, bool)
        for rows, *_ in parts:
            is_labelled[rows] = True
        if self._record.classes is not None and not is_labelled.all():
            holed = ", ".join(map(repr, new.missing(with_keys=True)))
            cause = (
                f"missing cells (NaN) in {holed}; set `impute`, or"
                if holed
                else "an unknown group;"
            )
            raise ValueError(
                f"{np.count_nonzero(~is_labelled):,} row(s) of X can have no class (first: row "
                f"{is_labelled.argmin()}), because of {cause} drop them"
            )
        return len(is_labelled), parts

    def _table_of(self, method: str, X: Table, absent: float) -> Doubles:
        """`absent` stands for a cluster or class that a row's group does not have."""
        (n, parts), classes = self._inputs(X), self._record.classes
        if len(self.estimators_) == 1 and classes is not None:  # Its scores may have any shape.
            return np.concatenate([getattr(own, method)(features) for _, own, features in parts])
        width = max(map(cluster_count, self.estimators_)) if classes is None else len(classes)
        table = np.full((n, width), np.nan)
        for rows, estimator, features in parts:
            found = np.asarray(getattr(estimator, method)(features))
            found = np.c_[-found, found] if found.ndim == 1 else found
            places = (
                np.arange(found.shape[1])
                if classes is None
                else classes.searchsorted(estimator.classes_)
            )
            table[rows] = absent
            table[np.ix_(rows, places)] = found
        return table[:, 1] if method == "decision_function" and width == 2 else table

    def _aligned(self, previous: Any, reference: Labels, X: Table) -> Self:
        """Changes this copy for `align_clusters`."""
        if is_classifier(self):
            raise TypeError("model must be a fitted clusterer, not a classifier")
        check_is_fitted(self)
        shown = self._record.estimators
        self._record = record = replace(self._record, estimators=[*map(as_fitted, shown)])
        places = {id(own): group for group, own in enumerate(record.estimators)}
        n, parts = self._inputs(X)
        labels, groups = np.full(n, -1, np.int32), np.zeros(n, np.int64)
        for rows, estimator, features in parts:
            labels[rows] = labels_by(estimator, features, "model")
            groups[rows] = places[id(estimator)]
        taken = numbers_taken(previous, record.by, record.keys)
        aligned = align_groups(dict(enumerate(record.estimators)), labels, groups, reference, taken)
        record.estimators = list(aligned.values())
        for rows, before, after in zip(
            rows_by_group(self._groups), shown, record.estimators, strict=False
        ):
            self.labels_[rows] = carried_over(self.labels_[rows], before, after)
        self._rebuild()
        return self

    def _rebuild(self) -> None:
        record = self._record
        self.columns_, self.groups_, self.estimators_ = (
            record.columns,
            record.keys,
            record.estimators,
        )
        self.center_, self.scale_ = record.center, record.scale
        self.__dict__.pop("classes_", None)
        if record.classes is not None:
            self.classes_ = record.classes

    def _check_state(self, state: Shapes) -> None:
        check_table_model(state.inside("_record", TableRecord).holder, codes_classes=False)
        require(state.has("labels_") == (self._record.classes is None), "labels_ is out of place")
        if state.has("labels_"):
            state.array("labels_", "integers", "n")
            state.indices("_groups", "n", 0, len(self._record.keys))


def _names(given: Any, cells: Any) -> list[str]:
    """In an array, a number stands for its column."""
    names = [] if given is None else [given] if isinstance(given, str) else list(given)
    return [
        name
        if isinstance(name, str)
        else str(name)
        if str(name) in cells.table.places
        else f"x{name}"
        for name in names
    ]
