"""`TableModel`: any clusterer or classifier, applied to a table with mixed columns."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d

from coterie import _tables as tables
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
from coterie._common import Doubles, Indices, Labels, Option, Table, TableError, progress_bar
from coterie._tables._aligning import align_groups, carried_over, numbers_taken, renumbered_names
from coterie._tables._choices import IMPUTATIONS, SCALES
from coterie._tables._encoder import decode_centers
from coterie._tables._holes import centers_of
from coterie._tables._needs import copy_with, level_count
from coterie._tables._schema import Schema, rows_by_group
from coterie.cluster._align import labels_by
from coterie.core._data import as_weights, check_shape, column_names, refuse_sparse

if TYPE_CHECKING:
    from coterie._io import Source

_NAMES = [str, "array-like", None]


def _wraps(method: str) -> Callable[["TableModel"], bool]:
    return lambda model: hasattr(model.estimator, method)


class TableModel(Estimator):
    """A clusterer or classifier for a pandas, Polars or Arrow table. The command line fits one too.

    It uses the numbers and the categories, and leaves out identifiers, dates and free text. It
    scales the columns, labels rows that have missing cells, and finds the columns of new rows by
    name. With `text`, it finds and names the topics of documents. Its notices are warnings. It
    needs PyArrow.

    Parameters
    ----------
    estimator : a clusterer, a mixture or a classifier, of any library
        One of coterie's gets more starts if its `n_init` is the default. One with a length or a
        space of its own, such as `eps`, given centers or the metric "cosine", gets no categories
        unless it classifies, and "standard" in place of the scale "auto".
    columns : list of str, optional
        Use just these, even identifiers or dates. Dates count days.
    include : list of str, optional
        Use these too, and keep their rare levels.
    exclude : list of str, optional
    by : str or list of str, optional
        Scale and fit the rows of each group by themselves.
    scale : {"auto", "standard", "range", "robust", "quantile", "none"}, default="auto"
        "auto" is "standard", except that it compresses a clusterer's long tails, does not inflate
        rare flags, and keeps columns that share a unit in proportion. It is "none" for arrays,
        embeddings, trees and metrics such as cosine. The others are by mean and deviation; to
        between 0 and 1; by median and interquartile range; and to ranks between 0 and 1. Under
        "haversine" the table has degrees.
    impute : {"auto", "mean", "median", "method", "none"}, default="auto"
        "auto" leaves missing cells to an estimator that takes them. Otherwise a classifier gets
        medians, and a clusterer places a row by the cells that it has. With "none" or None, a row
        with a missing cell is not used, except under "gower" and by `KPrototypes`.
    numeric_only : bool, default=False
        Leave out the categories that are not named, and take every column of numbers as it is,
        even postcodes and nearly empty ones.
    keep_totals : bool, default=False
        Treat a row that is the total of others as data.
    text : str, optional
        The column of documents, whose words name the clusters. The features are then the `columns`
        if those are given, or else the table's column of embeddings, or else the embedded texts.
        An empty text gets no cluster. If `Leiden`'s `n_neighbors` and `min_cluster_size` are the
        defaults, they are suited to the number of texts.
    embedder : str, path or object with `encode`, optional
        How to embed the texts: a sentence model in the ONNX format, by its folder or its name on
        the Hugging Face hub; "tfidf", which needs no download; or an object whose `encode` gives a
        row for each of a list of texts. The default is all-MiniLM-L6-v2, which needs the `text`
        extra. The estimator's `verbose` and `n_jobs` also apply to embedding.

    Attributes
    ----------
    columns_ : list of str
    left_out_ : dict from column to reason
    groups_ : list of tuples of str
        The keys of the groups that have a fit. Without `by` there is one, the empty tuple.
    estimators_ : list, by group
    center_, scale_ : arrays of shape (n_groups, n_columns)
        The estimators see a number as (value - center) / scale, before a long tail is compressed.
        Under "quantile" they are 0 and 1.
    cluster_centers_ : array of shape (n_clusters, n_columns)
        The estimator's, in the table's own units and with the commonest level of each category.
        Only without `by`.
    labels_ : array of shape (n_samples,)
        Of a clusterer; -1 for noise and for a row that can have no label. A model from the command
        line has none.
    cluster_names_ : dict from label to str
        With `text`: each cluster's most distinctive words and phrases. With `by`, a key is a tuple
        of the group's values and the label.
    level_names_ : list of such dicts
        One for each column of Leiden's `levels_`. The first is `cluster_names_`.
    classes_ : array
        Of a classifier. For a row that can have no label, it raises a `ValueError`.

    Examples
    --------
    >>> from coterie import KMeans
    >>> table = {"id": [1, 2, 3, 4, 5], "age": [21, 25, 60, 64, 66], "town": list("aabbb")}
    >>> model = TableModel(KMeans(2, random_state=0)).fit(table)
    >>> model.columns_, model.labels_
    (['age', 'town'], array([1, 1, 0, 0, 0], dtype=int32))
    >>> model.predict({"age": [22, None, None], "town": ["a", "b", None]})
    array([ 1,  0, -1], dtype=int32)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "get_params"])],
        "columns": _NAMES,
        "include": _NAMES,
        "exclude": _NAMES,
        "by": _NAMES,
        "scale": [StrOptions(set(SCALES))],
        "impute": [StrOptions(set(IMPUTATIONS)), None],
        "numeric_only": ["boolean"],
        "keep_totals": ["boolean"],
        "text": [str, None],
        "embedder": [str, os.PathLike, HasMethods(["encode"]), None],
    }
    _derived = ("columns_", "groups_", "center_", "scale_", "classes_")
    _schema: Schema
    _groups: NDArray[Any]
    _names: list[list[dict[int, str]]] | None  # By group, level and label.
    estimators_: list[Any]

    def __init__(
        self,
        estimator: Any,
        *,
        columns: Sequence[str] | None = None,
        include: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        scale: str = "auto",
        impute: str | None = "auto",
        numeric_only: bool = False,
        keep_totals: bool = False,
        text: str | None = None,
        embedder: Any = None,
    ) -> None:
        self.estimator = estimator
        self.columns = columns
        self.include = include
        self.exclude = exclude
        self.by = by
        self.scale = scale
        self.impute = impute
        self.numeric_only = numeric_only
        self.keep_totals = keep_totals
        self.text = text
        self.embedder = embedder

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
        for stale in ("labels_", "_groups"):
            self.__dict__.pop(stale, None)
        with self._reading(X, reset=True) as source:
            target = self._target(y, source.n_rows) if classifies else None
            with self._embedding_bar() as progress:
                dataset = tables.read_dataset(
                    self, source, target=target, weights=sample_weight, progress=progress
                )
            tables.check_names(dataset)
            if classifies:
                tables.fit_classifier(self, dataset)
            else:
                self._keep_labels(dataset, tables.fit_clusterer(self, dataset, tables.Plan()))
        if not _has_names(X):
            self.__dict__.pop("feature_names_in_", None)
        return self

    def _keep_labels(self, dataset: Any, clustering: Any) -> None:
        keys, status = dataset.schema.keys, clustering.status
        if not self.estimators_:
            raise ValueError(f"No group could be fitted ({status[0]}); use larger groups")
        if troubled := [group for group in status if status[group] != "ok"]:
            dataset.source.notify(
                f"{len(troubled):,} of {len(keys):,} groups are not 'ok'; the first is "
                f"{', '.join(keys[troubled[0]])}, with the status {status[troubled[0]]!r}"
            )
        self.labels_ = np.full(len(dataset.kept), -1, np.int32)
        self.labels_[dataset.kept] = np.where(
            clustering.labels == tables.UNLABELED, -1, clustering.labels
        )
        # Each row's index into `groups_`. Any will do for a row that has no label.
        self._groups = np.zeros(len(dataset.kept), np.int32)
        if dataset.groups is not None:
            self._groups[dataset.kept] = np.maximum(self._schema.groups_of(keys), 0)[dataset.groups]

    @available_if(lambda model: not is_classifier(model.estimator))
    def fit_predict(
        self, X: Table, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Labels:
        """Fit a clusterer, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    @available_if(_wraps("predict"))
    def predict(self, X: Table) -> NDArray[Any]:
        """Return each row's cluster or class. A model of texts also takes a list of them."""
        n, parts = self._inputs(X)
        classes = getattr(self, "classes_", None)
        labels = np.full(n, -1, np.int32) if classes is None else np.empty(n, classes.dtype)
        for rows, estimator, features in parts:
            labels[rows] = estimator.predict(features)
        return labels

    @available_if(_wraps("predict_proba"))
    def predict_proba(self, X: Table) -> Doubles:
        """Return each row's probability of each cluster or class. A row with no label has NaN."""
        return self._table_of("predict_proba", X, 0)

    @available_if(_wraps("decision_function"))
    def decision_function(self, X: Table) -> Doubles:
        """Return the classifier's scores."""
        return self._table_of("decision_function", X, -np.inf)

    @available_if(_wraps("transform"))
    def transform(self, X: Table) -> Doubles:
        """Return the distance from each scaled row to each center. A row with no label has NaN."""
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
        """Return a classifier's accuracy, or a clusterer's score of the rows that it can label."""
        if is_classifier(self):
            from sklearn.metrics import accuracy_score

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
        if self._schema.by:
            raise AttributeError("With `by`, see the centers of `estimators_`")
        return decode_centers(self._schema, self.estimators_[0].cluster_centers_)

    @property
    def cluster_names_(self) -> dict[Any, str]:
        return self.level_names_[0]

    @property
    def level_names_(self) -> list[dict[Any, str]]:
        if self._names is None:
            raise AttributeError("Clusters have names only if the model was fitted with `text`")
        levels: list[dict[Any, str]] = [{} for _ in self._names[0]]
        for key, own in zip(self.groups_, self._names, strict=True):
            for level, names in zip(levels, own, strict=True):
                level |= {(*key, label) if key else label: name for label, name in names.items()}
        return levels

    def _embedding_bar(self) -> Any:
        verbose = getattr(self.estimator, "verbose", 0)
        return progress_bar(0 if self.text is None else verbose, "embedding")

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
        tags.input_tags.allow_nan = self.impute not in ("none", None) or not is_classifier(
            self.estimator
        )
        return tags

    @contextlib.contextmanager
    def _reading(self, X: Table, *, reset: bool) -> Iterator["Source"]:
        """Give the table as a source, and afterward its notices as warnings."""
        from coterie._io import frame_source

        if lazy := next((name for name in ("collect", "compute") if hasattr(type(X), name)), None):
            raise TypeError(f"X is a lazy table; call its {lazy}() first")
        refuse_sparse(X, "TableModel")
        source = frame_source(X if _has_names(X) else self._as_array(X, reset=reset))
        yield source
        for notice in dict.fromkeys(map(str, source.notices)):
            warnings.warn(notice, stacklevel=5)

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
        """Return the number of rows, and in parts: rows, their estimator and their features."""
        check_is_fitted(self)
        classifies = hasattr(self, "classes_")
        if self._schema.embedder and _is_one_column(X):
            X = {self._schema.text: X}
        with self._reading(X, reset=False) as source, self._embedding_bar() as progress:
            new = tables.NewRows(self, source)
            # An array of classes cannot say that a row has none.
            parts = [
                (rows, self.estimators_[group], features)
                for rows, group, features in new.parts(progress, every_row=classifies)
            ]
        is_labeled = np.zeros(source.n_rows, bool)
        for rows, *_ in parts:
            is_labeled[rows] = True
        if classifies and not is_labeled.all():
            lost = (
                f"{np.count_nonzero(~is_labeled):,} row(s) of X can have no class (first: row "
                f"{is_labeled.argmin()}), because of "
            )
            if holed := ", ".join(map(repr, new.missing(with_keys=True))):
                cause = f"missing cells (NaN) in {holed}; set "
                raise TableError(lost, cause, Option("impute"), ", or drop them")
            raise ValueError(f"{lost}an unknown group; drop them")
        return source.n_rows, parts

    def _table_of(self, method: str, X: Table, absent: float) -> Doubles:
        """Return a method's scores. `absent` is that of a cluster or class that a group lacks."""
        (n, parts), classes = self._inputs(X), getattr(self, "classes_", None)
        if (
            classes is not None
            and np.array_equal(classes, self.estimators_[0].classes_)
            and not self._schema.by
        ):
            # Its scores may have any shape.
            return np.concatenate([getattr(own, method)(features) for _, own, features in parts])
        width = max(map(cluster_count, self.estimators_)) if classes is None else len(classes)
        table = np.full((n, width), np.nan)
        for rows, estimator, features in parts:
            found = np.asarray(getattr(estimator, method)(features))
            found = np.c_[-found, found] if found.ndim == 1 else found
            own = (
                np.arange(found.shape[1])
                if classes is None
                else classes.searchsorted(estimator.classes_)
            )
            table[rows] = absent
            table[np.ix_(rows, own)] = found
        return table[:, 1] if method == "decision_function" and width == 2 else table

    def _features(self, X: Table) -> tuple[Table, Any]:
        """Return what its estimator would be fitted to, and that estimator, for `choose_k`."""
        if self.by is not None:
            raise ValueError("choose_k gives one k; for a k in each group, use fit_groups")
        copy = copy_with(self)  # Reading an array records its width.
        with warnings.catch_warnings(action="ignore"), copy._reading(X, reset=True) as source:
            features = tables.learn_features(self, tables.read_dataset(self, source))
        held_out = features.held_out
        return features.X if held_out is None else features.X[~held_out], features.estimator

    def _aligned(self, previous: Any, reference: Labels, X: Table) -> Self:
        """Change this copy for `align_clusters`."""
        if is_classifier(self):
            raise TypeError("model must be a fitted clusterer, not a classifier")
        check_is_fitted(self)
        shown, self.estimators_ = self.estimators_, [*map(as_fitted, self.estimators_)]
        indices = {id(own): group for group, own in enumerate(self.estimators_)}
        n, parts = self._inputs(X)
        labels, groups = np.full(n, -1, np.int32), np.zeros(n, np.int64)
        for rows, estimator, features in parts:
            labels[rows] = labels_by(estimator, features, "model")
            groups[rows] = indices[id(estimator)]
        taken = numbers_taken(previous, self._schema.by, self._schema.keys)
        aligned = align_groups(dict(enumerate(self.estimators_)), labels, groups, reference, taken)
        self.estimators_ = list(aligned.values())
        members = rows_by_group(self._groups) if hasattr(self, "labels_") else []
        for rows, before, after in zip(members, shown, self.estimators_, strict=False):
            self.labels_[rows] = carried_over(self.labels_[rows], before, after)
        if self._names is not None:
            self._names = [*map(renumbered_names, self._names, shown, self.estimators_)]
        return self

    def _rebuild(self) -> None:
        schema = self._schema
        self.columns_, self.groups_ = schema.columns, schema.keys
        self.center_, self.scale_ = schema.center, schema.scale
        self.__dict__.pop("classes_", None)
        if not is_classifier(self.estimator):
            return
        self.classes_ = np.unique(np.concatenate([own.classes_ for own in self.estimators_]))
        names = schema.feature_names()
        levels = (
            {} if schema.one_hot else {at: schema.level_names(at) for at in schema.categorical()}
        )
        for estimator in self.estimators_:
            if hasattr(estimator, "_name_features"):
                estimator._name_features(names, levels)

    def _check_state(self, state: Shapes) -> None:
        schema = state.inside("_schema", Schema).holder
        schema.check()
        require(0 < len(self.estimators_) == len(schema.keys), "a group has no estimator")
        for group, estimator in enumerate(self.estimators_):
            require(
                estimator.n_features_in_ == schema.widths().sum(),
                "an estimator does not fit the columns",
            )
            require(
                is_classifier(self) == hasattr(estimator, "classes_"),
                "an estimator is of another kind",
            )
            lacks_anchors = schema.anchors is not None and schema.anchors[group] is None
            require(
                not lacks_anchors or centers_of(estimator) is not None, "a group has no anchors"
            )
        if self._names is not None:
            shape = [*map(len, self._names)]
            require(shape == [level_count(self.estimator)] * len(schema.keys), "names are missing")
            entries = (entry for own in self._names for level in own for entry in level.items())
            kinds = {(type(label), type(name)) for label, name in entries}
            require(kinds <= {(int, str)}, "a cluster's name is not text")
        if state.has("labels_"):
            state.array("labels_", "integers", "n")
            state.indices("_groups", "n", 0, len(schema.keys))


def _is_one_column(X: Table) -> bool:
    """Return whether `X` is a series, a vector, or a list of texts."""
    if isinstance(X, list | tuple):
        return any(isinstance(cell, str) for cell in X)
    return len(getattr(X, "shape", ())) == 1


def _has_names(X: Table) -> bool:
    return isinstance(X, dict) or column_names(X) is not None
