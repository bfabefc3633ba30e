"""How well a classifier does on rows that it was not shown, and which of several does best."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from coterie._common import Doubles, Flags, Indices, Progress, Table
from coterie._tables._dataset import Dataset
from coterie._tables._encoder import encode
from coterie._tables._fitting import fit_classifier
from coterie._tables._needs import copy_with
from coterie._tables._schema import is_sparse, split_item

# Candidates are compared on a sample. A small table is split into folds several times, because one
# row more or less would otherwise decide.
_MOST_ROWS_FOR_CHOOSING, _ROWS_TO_TELL_APART, _MOST_DEALS = 5000, 1500, 3
_FOLDS_FOR_CHOOSING, _TREES_FOR_CHOOSING = 3, 50
# Permuting costs a prediction of the held-out rows for each column.
MOST_PERMUTED_COLUMNS = 1000
_MOST_PERMUTED_ROWS, _FEWEST_PERMUTED_ROWS, _MOST_PERMUTED_CELLS = 500, 50, 1 << 22
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)


class Validation(NamedTuple):
    """`truth` and `predicted` are indices into `classes`. Each row was held out once."""

    classes: NDArray[Any]
    truth: Indices
    predicted: Indices
    accuracies: list[float]  # By fold.
    roc_auc: float  # The mean over folds and classes of one class against the others, or NaN.
    # By input column: the ROC AUC, or else the accuracy, that is lost when it is shuffled.
    importances: dict[str, float]
    # By the index of a class: the mean true positive rate at evenly spaced false positive rates.
    roc_curves: dict[int, Doubles]


def _stratified_folds(truth: Indices, n_folds: int, rng: np.random.Generator) -> Indices:
    """Return each row's fold. Each fold gets its share of each class."""
    order, folds = rng.permutation(len(truth)), np.empty(len(truth), np.int64)
    folds[order[np.argsort(truth[order], kind="stable")]] = np.arange(len(truth)) % n_folds
    return folds


def _fitted(model: Any, dataset: Dataset, rows: Indices) -> Any:
    """Fit a copy to some rows. Scaling and filling are learned without the held-out rows."""
    estimator = copy_with(model.estimator, verbose=0)
    if isinstance(weights := getattr(estimator, "class_weight", None), dict):
        present = set(np.unique(np.asarray(dataset.y)[rows]).tolist())
        estimator.class_weight = {name: own for name, own in weights.items() if name in present}
    fit_classifier(fitted := copy_with(model, estimator=estimator), dataset.subset(rows))
    return fitted


def _answers(model: Any, method: str, raw: Table) -> NDArray[Any]:
    parts = encode(model._schema, model.estimators_, raw, None, "none")
    return np.concatenate([getattr(model.estimators_[0], method)(X) for *_, X in parts])


def choose_candidate(candidates: Sequence[Any], dataset: Dataset, rows: Indices, seed: int) -> Any:
    """Return the unfitted `TableModel` that does best in cross-validation on these rows.

    Another replaces the first only if it is right more often by over a standard error, since the
    best of many scores is partly luck. Under class weights, a row counts as its class does.
    """
    if len(candidates) == 1:
        return candidates[0]
    rng = np.random.default_rng(seed)
    rows = np.sort(rng.permutation(rows)[:_MOST_ROWS_FOR_CHOOSING])
    y = np.asarray(dataset.y)[rows]
    classes, truth, counts = np.unique(y, return_inverse=True, return_counts=True)
    asked = getattr(candidates[0].estimator, "class_weight", None) or {}
    worth = (
        np.array([asked.get(name, 1) for name in classes.tolist()])
        if isinstance(asked, dict)
        else 1 / counts
    )
    scores, n_held = np.zeros((len(candidates), len(rows))), np.zeros(len(rows))
    is_running = np.ones(len(candidates), bool)
    n_deals = int(np.clip(_ROWS_TO_TELL_APART // len(rows), 1, _MOST_DEALS))
    deals = [_stratified_folds(truth, _FOLDS_FOR_CHOOSING, rng) for _ in range(n_deals)]
    for held in (folds == fold for folds in deals for fold in np.unique(folds)):
        if len(np.unique(truth[~held])) < 2 or is_running.sum() == 1:
            continue
        for index in np.flatnonzero(is_running).tolist():
            with warnings.catch_warnings(
                action="ignore"
            ):  # The final fit gives any warnings again.
                fitted = _fitted(_quicker(candidates[index]), dataset, rows[~held])
            is_right = _answers(fitted, "predict", dataset.X[rows[held]]) == y[held]
            scores[index, held] += is_right * worth[truth[held]]
        n_held += held
        # One that is clearly behind the best is tried no further. The first is always needed.
        best = np.where(is_running, scores.sum(axis=1), -1).argmax()
        is_running[1:] &= _leads(scores[1:, n_held > 0], scores[best, n_held > 0], 2) >= 0
    return candidates[int(np.where(is_running, _leads(scores, scores[0], -1), -1).argmax())]


def _leads(scores: Doubles, other: Doubles, n_errors: float) -> Doubles:
    """Return each candidate's mean lead over another's scores, plus so many standard errors."""
    leads = scores - other
    return np.asarray(leads.mean(axis=1) + n_errors * leads.std(axis=1) / np.sqrt(len(other)))


def _quicker(model: Any) -> Any:
    """Return the model with a smaller forest, which is enough to compare it with others."""
    if getattr(model.estimator, "n_estimators", 0) <= _TREES_FOR_CHOOSING:
        return model
    return copy_with(model, estimator=copy_with(model.estimator, n_estimators=_TREES_FOR_CHOOSING))


def cross_validate(
    candidates: Sequence[Any],
    dataset: Dataset,
    n_folds: int,
    seed: int,
    *,
    permutes: bool = False,
    progress: Progress = None,
) -> Validation:
    """Score the choice among the candidates. Each fold chooses anew, without its held-out rows."""
    classes, truth = np.unique(np.asarray(dataset.y), return_inverse=True)
    rng, n_folds = np.random.default_rng(seed), min(n_folds, len(truth))
    folds, predicted = _stratified_folds(truth, n_folds, rng), np.empty_like(truth)
    inputs = input_columns(dataset) if permutes else {}
    accuracies, areas, losses = [], [], []
    curves: dict[int, list[Doubles]] = {}
    for fold in range(n_folds):
        held, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        if len(np.unique(truth[others])) < 2:  # The only row of a second class is held out.
            predicted[held] = truth[others[0]]
        else:
            model = _fitted(choose_candidate(candidates, dataset, others, seed), dataset, others)
            raw, y = dataset.X[held], classes[truth[held]]
            predicted[held] = classes.searchsorted(_answers(model, "predict", raw))
            scored = _scored(model, raw, y)
            areas.append(_roc_auc(scored))
            for name, is_member, scores in scored if permutes else ():
                own = curves.setdefault(int(classes.searchsorted(name)), [])
                own.append(_roc_curve(is_member, scores))
            if 0 < len(inputs) <= MOST_PERMUTED_COLUMNS:
                losses.append(_losses(model, raw, y, [*inputs.values()], rng))
        accuracies.append(float(np.mean(predicted[held] == truth[held])))
        if progress:
            progress((fold + 1) / n_folds)
    defined = [area for area in areas if not np.isnan(area)]
    importances = dict(zip(inputs, np.mean(losses, axis=0).tolist(), strict=True)) if losses else {}
    ranked = dict(sorted(importances.items(), key=lambda each: -each[1]))
    mean_curves = {index: np.mean(own, axis=0) for index, own in curves.items()}
    return Validation(
        classes,
        truth,
        predicted,
        accuracies,
        float(np.mean(defined or np.nan)),
        ranked,
        mean_curves,
    )


def input_columns(dataset: Dataset) -> dict[str, list[int]]:
    """Return the raw columns that each of the table's became. A list is one input."""
    inputs: dict[str, list[int]] = {}
    for index, column in enumerate(dataset.columns):
        inputs.setdefault(
            column.name if column.item is None else split_item(column.name)[0], []
        ).append(index)
    return inputs


def _scored(model: Any, raw: Table, y: NDArray[Any]) -> list[tuple[Any, Flags, Doubles]]:
    """Return each class, which rows have it, and their scores for it.

    A class that all or none of the rows have is left out. So are all, if the model gives no scores.
    """
    (estimator,) = model.estimators_
    method = next(
        (own for own in ("predict_proba", "decision_function") if hasattr(estimator, own)), None
    )
    is_member = y[:, None] == estimator.classes_
    n_members = is_member.sum(axis=0)
    is_judged = (n_members > 0) & (n_members < len(y))
    if (
        method is None
        or not is_judged.any()
        or getattr(estimator, "decision_function_shape", "") == "ovo"
    ):
        return []
    scores = _answers(model, method, raw)
    scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
    return [
        (estimator.classes_[at], is_member[:, at], scores[:, at])
        for at in np.flatnonzero(is_judged)
    ]


def _roc_auc(scored: list[tuple[Any, Flags, Doubles]]) -> float:
    """Return the mean over the classes, or NaN if there are none."""
    if not scored:
        return np.nan
    _, members, scores = zip(*scored, strict=True)
    is_member = np.array(members)
    n_members, n_rows = is_member.sum(axis=1), is_member.shape[1]
    # Mann and Whitney's count of the pairs that are in the right order.
    n_ordered = (rankdata(scores, axis=1) * is_member).sum(axis=1) - n_members * (n_members + 1) / 2
    return float(np.mean(n_ordered / (n_members * (n_rows - n_members))))


def _roc_curve(is_member: Flags, scores: Doubles) -> Doubles:
    from sklearn.metrics import roc_curve

    return np.interp(_FALSE_POSITIVE_RATES, *roc_curve(is_member, scores)[:2])


def _losses(
    model: Any, raw: Table, y: NDArray[Any], inputs: list[list[int]], rng: np.random.Generator
) -> Doubles:
    most = _MOST_PERMUTED_CELLS // (len(inputs) * int(model._schema.widths().sum()))
    rows = rng.permutation(len(y))[: np.clip(most, _FEWEST_PERMUTED_ROWS, _MOST_PERMUTED_ROWS)]
    raw, y = raw[rows].toarray() if is_sparse(raw) else raw[rows], y[rows]
    has_area = bool(_scored(model, raw, y))

    def score(X: Table) -> float:
        return (
            _roc_auc(_scored(model, X, y))
            if has_area
            else float(np.mean(_answers(model, "predict", X) == y))
        )

    def shuffled(columns: list[int]) -> Table:
        X = raw.copy()
        X[:, columns] = rng.permutation(raw[:, columns])
        return X

    return score(raw) - np.array([score(shuffled(columns)) for columns in inputs])
