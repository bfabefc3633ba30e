"""Under a release of scikit-learn that was not tested, only what still agrees is patched."""

import warnings

import numpy as np
import pytest
import sklearn
import sklearn.cluster._bisect_k_means
from sklearn.cluster import DBSCAN
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise
from sklearn.svm import SVC, SVR, NuSVC

import coterie
from coterie import accel
from coterie._sklearn import _conversion, defaults
from coterie.accel import _patching
from helpers import blobs

X = blobs(60, 3, 2)
y = X[:, 0] > np.median(X[:, 0])


@pytest.fixture(autouse=True)
def later_release(monkeypatch):
    def forget():
        for cached in (_patching._patches, _conversion._converts, defaults):
            cached.cache_clear()

    monkeypatch.setattr(sklearn, "__version__", "1.99.0")
    forget()
    yield
    accel.uninstall()
    forget()


def after_each_call(monkeypatch, kind, method, change):
    original = getattr(kind, method)

    def changed(self, X, y=None):
        original(self, X, y)
        change(self)
        return self

    monkeypatch.setattr(kind, method, changed)


def test_it_follows_new_defaults_and_leaves_what_has_changed(monkeypatch):
    monkeypatch.setitem(SVC.__init__.__kwdefaults__, "gamma", "auto")
    monkeypatch.setattr(pairwise.polynomial_kernel.__wrapped__, "__defaults__", (None, 2, None, 1))
    monkeypatch.delattr(sklearn.cluster._bisect_k_means, "_BisectingTree")
    # Another answer, another draw, and a private attribute of which we know nothing.
    after_each_call(monkeypatch, SVR, "fit", lambda model: model._intercept_.fill(3))
    after_each_call(monkeypatch, NuSVC, "fit", lambda model: model.random_state.rand())
    after_each_call(monkeypatch, DBSCAN, "fit", lambda model: setattr(model, "_mean", 0))
    wanted = pairwise.polynomial_kernel(X)
    with pytest.warns(UserWarning, match="not 1.99.0") as caught:
        accel.install()
    assert "leaves BisectingKMeans, DBSCAN, NuSVC, SVR;" in str(caught[0].message)
    accel.uninstall()
    with warnings.catch_warnings(action="error"):
        accel.install()
    assert SVC().fit(X, y)._gamma == 1 / 3
    np.testing.assert_allclose(pairwise.polynomial_kernel(X), wanted)
    SVR().fit(X, y)
    assert accel.report() == {"SVC.fit": (1, {}), "polynomial_kernel": (1, {})}


def test_to_sklearn_passes_our_defaults_and_refuses_what_has_changed(monkeypatch):
    monkeypatch.setitem(SVC.__init__.__kwdefaults__, "kernel", "linear")
    monkeypatch.setitem(SVC.__init__.__kwdefaults__, "decision_function_shape", "ovo")
    converted = coterie.to_sklearn(coterie.SVC().fit(X, y))
    assert (converted.kernel, converted.decision_function_shape) == ("rbf", "ovr")
    monkeypatch.setattr(LogisticRegression, "predict", lambda self, X: np.zeros(len(X)))
    with pytest.raises(ValueError, match=r"LogisticRegression of scikit-learn 1\.99"):
        coterie.to_sklearn(coterie.LogisticRegression().fit(X, y))
