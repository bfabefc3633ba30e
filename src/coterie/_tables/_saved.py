"""What must hold of a table's model before any of its methods may run."""

from coterie._base import Shapes, require
from coterie._tables._model import TableRecord


def check_table_model(model: TableRecord, *, codes_classes: bool = True) -> None:
    """With `codes_classes`, the estimators know each class by its place in `classes`."""
    state = Shapes(model, {"d": len(model.columns), "g": len(model.keys)})
    names = [*model.columns, *model.by, *model.na, *(cell for key in model.keys for cell in key)]
    require(model.columns and all(isinstance(name, str) for name in names), "a name is not text")
    require(all(len(key) == len(model.by) for key in model.keys), "a key has the wrong length")
    for _, levels in zip(model.columns, model.levels, strict=True):
        require(
            levels is None or state.check("levels", levels, "any", "*").dtype.kind == "U",
            "levels is not text",
        )
    for name in ("low", "high", "fill") if state.has("fill") else ("low", "high"):
        state.array(name, "doubles", "d")
    state.array("center", "doubles", "gd")
    require(state.array("scale", "doubles", "gd").all(), "a scale is 0")
    require(all(0 < tick <= 1 for tick in model.ticks.values()), "a tick is out of range")
    if state.has("knots"):
        require(state.array("knots", "doubles", "g*d").size, "knots is empty")
    width = len(model.spread_names() if model.one_hot else model.columns)
    require(0 < len(model.estimators) == len(model.keys), "a group has no estimator")
    for estimator in model.estimators:
        require(
            (hasattr(estimator, "predict") or not codes_classes)
            and estimator.n_features_in_ == width,
            "an estimator does not fit the columns",
        )
        require(state.has("classes") == hasattr(estimator, "classes_"), "classes is out of place")
        if state.has("classes") and codes_classes:
            Shapes(estimator, {}).indices(
                "classes_", "*", 0, len(state.array("classes", "any", "*"))
            )
