"""Time and peak memory of the methods for millions of rows, under a cap on memory.

    python bench/beyond_memory.py FOLDER --rows 10000000

It writes float16 rows like embeddings to a .npy file in FOLDER, unless that is there. They take 512
bytes each, and Dask needs about eight times as much disk again. Each job runs in a process of its
own: on the memory map under `ulimit -d`, or in blocks on two Dask workers that share the cap.
The peak counts private memory, and not the file's pages, which the system may drop. It needs Linux.
"""

import argparse
import multiprocessing
import resource
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import coterie

WIDTH, PART_ROWS, COPIED_ROWS = 256, 100_000, 10_000
N_CLUSTERS, RADIUS, RECALL = 16_384, 0.1, 0.99
JOBS = ("map-kmeans", "map-duplicates", "dask-kmeans", "dask-duplicates")


def write_rows(folder: Path, n_rows: int) -> None:
    """Write rows in nested topics. Each part starts with altered copies from the part before."""
    rng = np.random.default_rng(0)
    spectrum = np.exp(-np.arange(WIDTH, dtype=np.float32) / 160)

    def noise(n: int) -> Any:
        return (rng.random((n, WIDTH), np.float32) - 0.5) * spectrum

    def unit(rows: Any) -> Any:
        return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]

    themes = 0.5 * noise(100).repeat(200, axis=0) + 0.7 * noise(20_000)
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / "draft.npy"
    whole = np.lib.format.open_memmap(draft, "w+", np.float16, (n_rows, WIDTH))
    for start in range(0, n_rows, PART_ROWS):
        rows = unit(themes[rng.integers(len(themes), size=PART_ROWS)] + noise(PART_ROWS))
        if start:
            moves = unit(noise(COPIED_ROWS)) * rng.uniform(0, 0.42, (COPIED_ROWS, 1))
            rows[:COPIED_ROWS] = unit(whole[start - COPIED_ROWS : start] + moves)
        whole[start : start + PART_ROWS] = rows
    whole.flush()
    draft.rename(folder / "rows.npy")


@contextmanager
def peaks_of(*groups: list[int]) -> Iterator[list[int]]:
    """Watch the private memory of each group of processes."""
    peaks, is_done = [0] * len(groups), threading.Event()

    def watch() -> None:
        while not is_done.wait(0.05):
            for at, group in enumerate(groups):
                sizes = (psutil.Process(pid).memory_info() for pid in group)
                peaks[at] = max(peaks[at], sum(own.rss - own.shared for own in sizes))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        is_done.set()
        watcher.join()


def cpu_seconds(*groups: list[int]) -> float:
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for group in groups for pid in group)


def measure(package: Any, method: str, X: Any, *groups: list[int]) -> str:
    kmeans, duplicates = package.HierarchicalKMeans, package.find_duplicates
    with peaks_of(*groups) as peaks:
        started, busy = time.perf_counter(), -cpu_seconds(*groups)
        if method == "kmeans":
            model = kmeans(N_CLUSTERS, random_state=0).fit(X)
        else:
            kept_as = duplicates(X, RADIUS, metric="cosine", recall=RECALL, random_state=0)
        seconds, busy = time.perf_counter() - started, busy + cpu_seconds(*groups)
    if method == "kmeans":
        quality = f"squared error {model.inertia_ / len(model.labels_):.4f} a row"
    else:
        rows = np.arange(len(kept_as))
        is_copy = (rows >= PART_ROWS) & (rows % PART_ROWS < COPIED_ROWS)
        quality = f"{(np.asarray(kept_as) != rows)[is_copy].mean():.2%} of the copies found"
    sizes = " + ".join(f"{own / 1e9:.2f}" for own in peaks)
    return f"{seconds:.1f} s, {busy:.0f} s of CPU, peak {sizes} GB, {quality}"


def on_a_map(folder: Path, method: str, cap: int) -> str:
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    X = np.load(folder / "rows.npy", mmap_mode="r")
    return measure(coterie, method, X, [psutil.Process().pid])


def read_part(folder: Path, block_id: tuple[int, int] = (0, 0)) -> Any:
    start = block_id[0] * PART_ROWS
    return np.array(np.load(folder / "rows.npy", mmap_mode="r")[start : start + PART_ROWS])


def on_dask(folder: Path, method: str, cap: int) -> str:
    """The two peaks are those of both workers together, and of the client with the scheduler."""
    import dask.array
    from distributed import Client, LocalCluster

    import coterie.dask

    # Workers move blocks to disk early, to leave room for a task's own memory.
    dask.config.set(
        {"distributed.worker.memory.target": 0.2, "distributed.worker.memory.spill": 0.5}
    )
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit=cap // 2, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        workers = client.run(lambda: coterie.dask and psutil.Process().pid)
        chunks = ((PART_ROWS,) * (int(folder.name) // PART_ROWS), (WIDTH,))
        X = dask.array.map_blocks(
            read_part, folder, chunks=chunks, meta=np.empty((0, 0), np.float16)
        )
        return measure(coterie.dask, method, X, [*workers.values()], [psutil.Process().pid])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10**6, help="a multiple of 100,000")
    parser.add_argument("--cap", type=float, default=4, help="in GB")
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=JOBS)
    given = parser.parse_args()
    folder = given.folder / str(given.rows)
    if not (folder / "rows.npy").exists():
        write_rows(folder, given.rows)
    for job in given.jobs:
        place, method = job.split("-")
        run: Callable[..., str] = on_a_map if place == "map" else on_dask
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(
                f"{job}: {pool.submit(run, folder, method, int(given.cap * 1e9)).result()}",
                flush=True,
            )


if __name__ == "__main__":
    main()
