"""From --method and its flags to an estimator."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import click

from coterie import _tables as tables


def known_methods(*, classifying: bool) -> dict[str, Any]:
    """Return the classifiers or the clusterers, by the name that each declares for --method."""
    from sklearn.base import ClassifierMixin

    from coterie._base import public_estimators

    return {
        kind._method: kind
        for kind in public_estimators()
        if kind._method and issubclass(kind, ClassifierMixin) == classifying
    }


def compared_by_default(known: Mapping[str, Any]) -> list[str]:
    """Return the methods that `compare` tries unless it is told otherwise, in their order."""
    ranks = {
        name: kind._comparison[0] for name, kind in known.items() if vars(kind).get("_comparison")
    }
    return sorted(ranks, key=ranks.__getitem__)


class MethodOption(click.Option):
    """--method. It looks the estimators up on use, so that other commands do not import them."""

    def __init__(self, *names: Any, classifying: bool, described: str, **settings: Any) -> None:
        super().__init__(*names, metavar="NAME", **settings)
        self.classifying, self.described = classifying, described

    def choice(self) -> click.Choice[str]:
        return click.Choice(sorted({"auto", *known_methods(classifying=self.classifying)}))

    def type_cast_value(self, ctx: click.Context, value: Any) -> Any:
        return self.choice().convert(value, self, ctx) if isinstance(value, str) else None

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        self.help = f"{', '.join(self.choice().choices)}. [default: {self.described}]"
        return super().get_help_record(ctx)


def build(
    methods: Mapping[str, Any],
    method: str,
    flags: Mapping[str, Any],
    settings: Sequence[str],
    shared: Mapping[str, Any],
    inherited: Mapping[str, Any],
) -> Any:
    """Build an estimator. `flags` must apply to it, and `shared` parameters are set if they do.

    `inherited` parameters replace the method's defaults.
    """
    estimator = methods[method](**{**methods[method]._flag_defaults, **inherited})
    known = estimator.get_params()
    given = {name: value for name, value in flags.items() if value is not None}
    for name in given.keys() - known.keys():
        others = [other for other, kind in methods.items() if hasattr(kind(), name)]
        raise click.UsageError(
            f"--{name.replace('_', '-')} is not for --method {method}, but for {', '.join(others)}"
        )
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals or name not in known:
            raise click.UsageError(
                f"--set {setting!r} must be NAME=VALUE, with one of {', '.join(known)}"
            )
        if name == tables.count_name(estimator):
            raise click.UsageError(f"give the number of clusters with -k, not with --set {name}")
        given[name] = parsed(text)
    if any(
        str(given.get(name)).startswith("precomputed") for name in ("metric", "kernel", "affinity")
    ):
        raise click.UsageError(
            "a file's columns are features, so nothing is precomputed; use Python for that"
        )
    if {**inherited, **given}.get("distance_threshold") is not None:
        given["n_clusters"] = None
    estimator.set_params(**{name: value for name, value in shared.items() if name in known} | given)
    try:
        estimator._validate_params()
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    return estimator


def parsed(text: str) -> Any:
    """Return the text as a JSON value or a Python constant if it is one, and otherwise as is."""
    try:
        return json.loads(
            {"None": "null", "True": "true", "False": "false", "inf": "Infinity"}.get(text, text)
        )
    except ValueError:
        return text
