import inspect

import pytest

from coterie import core, reference
from helpers import CORE_FUNCTIONS, run_python


@pytest.mark.parametrize("name", CORE_FUNCTIONS)
def test_every_function_has_a_twin_with_its_signature(name):
    assert inspect.signature(getattr(reference, name)) == inspect.signature(getattr(core, name))


def test_core_loads_neither_scikit_learn_nor_scipy():
    loaded = run_python("""
        import sys, numpy as np
        from coterie import core
        X = np.random.default_rng(0).random((50, 3))
        core.kmeans(X, X[core.kmeans_seeds(X, 3)]), core.lloyd_step(X, X[:3])
        core.nearest_center(X, X), core.distance_matrix(X, metric="mahalanobis")
        print(sorted({"sklearn", "scipy", "tqdm"} & set(sys.modules)))
    """)
    assert loaded == "[]"


def test_reference_does_not_load_the_extension():
    assert (
        run_python("import sys, coterie.reference; print('coterie._native' in sys.modules)")
        == "False"
    )


def test_any_subpackage_can_be_the_first_import():
    pytest.importorskip("dask.dataframe")
    failed = run_python("""
        import importlib, pkgutil, sys, coterie
        found = pkgutil.iter_modules(coterie.__path__, "coterie.")
        for name in [each.name for each in found if each.ispkg]:
            for loaded in [*sys.modules]:
                if loaded.startswith("coterie.") and "_native" not in loaded:
                    del sys.modules[loaded]
                    vars(coterie).pop(loaded.split(".")[1], None)
            try:
                importlib.import_module(name)
            except ImportError as error:
                print(name, error)
    """)
    assert not failed


def test_the_command_line_starts_without_scikit_learn():
    assert run_python("import sys, coterie.cli; print('sklearn' in sys.modules)") == "False"
