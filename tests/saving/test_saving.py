import dataclasses
import io
import json
import pickle
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import coterie
import zoo

FORMAT_1 = Path(__file__).parent / "format1"


def assert_same(a, b):
    if scipy.sparse.issparse(a):
        a, b = a.toarray(), b.toarray()
    assert type(a) is type(b)
    if isinstance(a, BaseEstimator) or dataclasses.is_dataclass(a):
        assert_same(
            *(
                {k: v for k, v in vars(m).items() if k not in getattr(m, "_derived", ())}
                for m in (a, b)
            )
        )
    elif isinstance(a, dict):
        assert a.keys() == b.keys()
        assert_same(list(a.values()), [b[key] for key in a])
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif isinstance(a, np.random.RandomState | np.random.Generator):
        assert pickle.loads(pickle.dumps(a)).random() == b.random()
    else:
        assert_array_equal(a, b, strict=True)


def parts_of(path):
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").item()), arrays


def write_parts(path, header, arrays):
    np.savez(path, header=np.array(json.dumps(header).encode()), **arrays)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def test_the_zoo_has_every_estimator():
    public = (getattr(coterie, name) for name in coterie.__all__)
    estimators = {kind for kind in public if isinstance(kind, type) and hasattr(kind, "fit")}
    assert estimators == {type(model) for model, *_ in zoo.cases().values()}


@pytest.mark.parametrize("name", zoo.CASES)
def test_a_model_comes_back_whole(name, path):
    model, rows = zoo.fitted(name)
    coterie.save(model, path)
    loaded = coterie.load(path)
    assert_same(model, loaded)
    assert_same(zoo.answers(model, rows), zoo.answers(loaded, rows))


def test_training_goes_on_after_loading(path):
    model = coterie.MiniBatchKMeans(3, random_state=0).partial_fit(zoo.X[:30])
    coterie.save(model, path)
    assert_same(coterie.load(path).partial_fit(zoo.X[30:]), model.partial_fit(zoo.X[30:]))


def test_the_name_is_kept_and_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    model = zoo.fitted("kmeans")[0]
    coterie.save(model, tmp_path / "model")
    before = (tmp_path / "model").read_bytes()

    def fill_disk(file, **_):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", fill_disk)
    with pytest.raises(OSError, match="No space"):
        coterie.save(model, tmp_path / "model")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_what_cannot_be_saved_is_refused_by_name(path):
    def my_metric(a, b):
        return abs(a - b).sum()

    class Mine(coterie.KMeans):
        pass

    with pytest.raises(TypeError, match=r"DBSCAN\.metric holds the Python callable .*my_metric"):
        coterie.save(coterie.DBSCAN(metric=my_metric).fit(zoo.X), path)
    for other in (Mine(2), make_pipeline(coterie.KMeans(2))):
        with pytest.raises(TypeError, match="coterie's own estimators"):
            coterie.save(other.fit(zoo.X), path)
    with pytest.raises(NotFittedError):
        coterie.save(coterie.KMeans(), path)
    with pytest.raises(ValueError, match="changed since its fit"):
        coterie.save(coterie.DBSCAN().fit(zoo.X).set_params(metric="gower"), path)
    assert not path.exists()


def test_a_newer_file_says_so(path):
    header, arrays = parts_of(FORMAT_1 / "kmeans.npz")
    write_parts(path, header | {"version": 3, "written_by": "7.0"}, arrays)
    with pytest.raises(ValueError, match=r"newer format 3.*upgrade to coterie 7\.0"):
        coterie.load(path)


def test_a_file_cannot_run_code_or_claim_memory(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    header, arrays = parts_of(FORMAT_1 / "kmeans.npz")
    write_parts(path, header, arrays | {"array0": np.array([Trap()])})
    with pytest.raises(ValueError, match="holds object"):
        coterie.load(path)
    assert not (tmp_path / "ran").exists()

    write_parts(path, header | {"model": header["model"] | {"class": "os.system"}}, arrays)
    with pytest.raises(ValueError, match="is missing or unknown"):
        coterie.load(path)

    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.npy", claim.getvalue())
    with pytest.raises(ValueError, match="wrong length"):
        coterie.load(path)


@pytest.mark.parametrize(
    ("name", "keys", "value", "message"),
    [
        ("tree", ("tree_", "fields", "children_left"), 0, "not a tree"),
        ("tree", ("tree_", "fields", "feature"), 2, "feature points outside"),
        ("c45", ("tree_", "fields", "first_child"), 99, "not a tree"),
        ("bisecting", ("_children",), 0, "not a tree"),
        ("dbscan", ("core_sample_indices_",), 48, "points outside"),
        ("dbscan-sparse", ("components_", "fields", "indices"), 3, "indices must be < 3"),
        ("hdbscan", ("_fit", "fields", "linkage_matrix"), 1e9, "not a tree"),
        ("svc", ("n_support_",), -1, "points outside"),
        ("kmeans", ("cluster_centers_",), np.nan, "NaN"),
    ],
)
def test_a_wrong_index_is_found_on_loading(path, name, keys, value, message):
    header, arrays = parts_of(FORMAT_1 / f"{name}.npz")
    node = header["model"]["state"]
    for key in keys:
        node = node[key]
    arrays[node["name"]].flat[0] = value
    write_parts(path, header, arrays)
    with pytest.raises(ValueError, match=f"is damaged.*{message}"):
        coterie.load(path)


@settings(max_examples=10 * settings().max_examples)
@given(st.data())
def test_damaged_bytes_give_an_error_or_the_same_model(tmp_path, data):
    source = FORMAT_1 / f"{data.draw(st.sampled_from(['kmeans', 'tree', 'svc']))}.npz"
    content = bytearray(source.read_bytes())
    place = data.draw(st.integers(0, len(content) - 1))
    if data.draw(st.booleans()):
        del content[place:]
    else:
        content[place] ^= data.draw(st.integers(1, 255))
    (tmp_path / "model.npz").write_bytes(content)
    try:
        model = coterie.load(tmp_path / "model.npz")
    except ValueError as error:
        assert "damaged" in str(error)  # noqa: PT017
    else:
        assert_same(coterie.load(source), model)


def slots(node):
    """Every place in a JSON tree, as its parent and key."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


def mutated(array, data):
    change = data.draw(st.sampled_from(["cell", "cell", "cell", "cut", "narrow", "type", "flat"]))
    if change == "cell" and array.size and array.dtype.kind in "iuf":
        odd = [-(2**31), -3, -1, 0, 1, 2, 3, 47, 48, 2**31 - 1, 1e300, np.inf, np.nan]
        array.flat[data.draw(st.integers(0, array.size - 1))] = np.array(
            data.draw(st.sampled_from(odd))
        ).astype(array.dtype)
    elif change == "type" and array.dtype.kind != "U":
        return array.astype(data.draw(st.sampled_from(["i1", "i4", "i8", "u8", "f2", "f4", ">f8"])))
    elif array.ndim:
        return {"cut": array[1:], "narrow": array[..., 1:]}.get(change, array.ravel()[:0])
    return array


@pytest.mark.parametrize("name", zoo.CASES)
@given(data=st.data())
def test_an_edited_file_never_crashes(tmp_path, name, data):
    if not (source := FORMAT_1 / f"{name}.npz").exists():
        coterie.save(zoo.fitted(name)[0], source := tmp_path / "new.npz")
    header, arrays = parts_of(source)
    with warnings.catch_warnings(action="ignore"):
        if data.draw(st.booleans()):
            chosen = data.draw(st.sampled_from(sorted(arrays)))
            arrays[chosen] = mutated(arrays[chosen], data)
        else:
            parent, key = data.draw(st.sampled_from(list(slots(header["model"]))))
            odd = [
                None,
                True,
                -1,
                0,
                1,
                4,
                2**70,
                0.5,
                [],
                {},
                "gower",
                "precomputed",
                "arc",
                "diag",
            ]
            parent[key] = data.draw(st.sampled_from(odd))
        write_parts(tmp_path / "model.npz", header, arrays)
        rows = zoo.fitted(name)[1]
        try:
            found = zoo.answers(coterie.load(tmp_path / "model.npz"), rows)
        except (ValueError, TypeError):
            return
    assert all(
        len(each) == (rows.shape[0] if hasattr(rows, "shape") else len(rows)) for each in found
    )
