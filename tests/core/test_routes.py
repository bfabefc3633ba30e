from concurrent.futures import ThreadPoolExecutor

from coterie._common import forced_route, note_route, progress_bar, watch_routes


def test_watches_nest_and_belong_to_one_thread():
    with watch_routes(first="a", second=2) as outer:
        note_route("first", "a")
        with watch_routes(first=None) as inner:
            assert (forced_route("first"), forced_route("second")) == (None, "2")
            note_route("first", "b")
            note_route("first", "b")
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(forced_route, "first").result() is None
        assert forced_route("first") == "a"
    assert (outer, inner) == ({"first": ["a", "b"]}, {"first": ["b"]})
    assert forced_route("first") is None


def test_routes_are_printed_once_from_verbose_2(capsys):
    for verbose in (0, 1, 2):
        with progress_bar(verbose, "Model"):
            note_route("search", "tree")
            note_route("search", "tree")
        assert capsys.readouterr().err.count("Model: search route: tree\n") == (verbose == 2)
