"""Time the graph algorithms beside their peers, the variants of a ragged loop, and edge updates."""

import argparse
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import offloom as ol
from benchmarks.graphs import inputs
from benchmarks.graphs.allocating import allocation
from benchmarks.graphs.contenders import PACKAGES, fastest, gap_seconds, measure
from offloom import graph
from offloom.support.schedule import VARIANTS


def algorithms(options) -> None:
    """Each package has a process of its own, or their threads would fight."""
    over_peers, over_gap = [], []
    for name in options.graphs or ["kronecker", "grid"]:
        m = inputs.load(name, options.scale)
        source, timed = int(np.argmax(np.diff(m.indptr) >= 2)), {}
        for package in filter(find_spec, PACKAGES):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                timed[package] = pool.submit(measure, package, m, source).result()
        gap = gap_seconds(options.gap, m, source) if options.gap else {}
        for algorithm, (seconds, result) in timed.pop("offloom").items():
            peers = {peer: own[algorithm] for peer, own in timed.items() if algorithm in own}
            for peer, (_, theirs) in peers.items():
                if theirs is not None:
                    tolerance = 0.02 if (peer, algorithm) == ("networkit", "pagerank") else 1e-9
                    np.testing.assert_allclose(
                        theirs, result, tolerance, err_msg=f"{peer} {algorithm}"
                    )
            line = f"{Path(name).name:12}{algorithm:11}{seconds * 1e3:8.1f} ms"
            if peers:
                best = min(peers, key=lambda peer: peers[peer][0])
                over_peers.append(peers[best][0] / seconds)
                line += f"  {best:10}{peers[best][0] * 1e3:8.1f} ms {over_peers[-1]:5.2f}x"
            if gap:
                over_gap.append(gap[algorithm] / seconds)
                line += f"  GAP {gap[algorithm] * 1e3:7.1f} ms {over_gap[-1]:5.2f}x"
            print(line, flush=True)
    for peer, ratios in (("the best package", over_peers), ("GAP", over_gap)):
        if ratios:
            print(f"geometric mean over {peer}: {statistics.geometric_mean(ratios):.2f}x")


def products(starts, columns, values, x, y, rounds):
    for _ in range(rounds):
        for i in range(len(y)):
            total = 0.0
            for j in range(starts[i], starts[i + 1]):
                total += values[j] * x[columns[j]]
            y[i] = total
        x, y = y, x


def variants(options) -> None:
    """Steps of a random walk. The contenders take turns, so that no drift favours one."""
    forms = {variant: ol.jit(products, variant=variant) for variant in (None, *VARIANTS)}
    print(f"{'µs a product':22}", *(f"{variant or 'chosen':>10}" for variant in forms), sep="")
    for name in options.graphs or inputs.GENERATED:
        m = inputs.load(name, options.scale)
        m.data /= np.repeat(m.sum(axis=1), np.diff(m.indptr))
        x, rounds = np.random.default_rng(0).random(m.shape[0]), min(10 + 10**7 // m.nnz, 200)
        given = [ol.asarray(own) for own in (m.indptr, m.indices, m.data, x, 0 * x)]
        times = dict.fromkeys(forms, np.inf)
        for form in forms.values():
            given[-1][:] = 0
            form(*given, 1)
            np.testing.assert_allclose(given[-1].numpy(), m @ x, 1e-10)
        for turn in range(7):
            for variant, form in forms.items():
                if turn > 1 and times[variant] > 3 * min(times.values()):
                    continue

                def call(form=form, given=given, rounds=rounds):
                    form(*given, rounds)
                    return given[-1][0]

                times[variant] = min(times[variant], fastest(call, 0.05)[0] / rounds)
        chosen, *forced = times.values()
        print(
            f"{Path(name).name:22}{''.join(f'{t * 1e6:10.1f}' for t in times.values())}"
            f"  {chosen / min(forced):.2f} of the best, {times['lane'] / chosen:.2f}x over lane",
            flush=True,
        )


def updates(options) -> None:
    """Batches of 0.1% of the edges, beside the faster way of building the rows again."""
    from scipy.sparse import csr_array

    for name in options.graphs or ["kronecker", "grid"]:
        edges = inputs.load(name, options.scale).tocoo()
        n, random, size = edges.shape[0], np.random.default_rng(0), max(edges.nnz // 1000, 1)
        src, dst = np.stack((edges.row, edges.col))[:, random.permutation(edges.nnz)]
        g, old = graph.DynamicGraph(n), 40 * size
        g.insert_edges(src[old:], dst[old:])
        g.delete_edges(src[:size], dst[:size])
        spent = {}
        for change in (g.insert_edges, g.delete_edges):
            start = time.perf_counter()
            for at in range(0, old, size):
                change(src[at : at + size], dst[at : at + size])
            spent[change.__name__] = (time.perf_counter() - start) / 40
        assert (
            g.to_scipy() != csr_array((np.ones(len(src) - old), (src[old:], dst[old:])), (n, n))
        ).nnz == 0
        whole = edges.tocsr().astype(bool)
        few = np.ones(size, bool), (src[:size], dst[:size])
        rebuilt = fastest(lambda: graph.Graph.from_edges(src, dst, n=n), 2)[0]  # noqa: B023
        added = fastest(lambda: whole + csr_array(few, (n, n)))[0]  # noqa: B023
        for change, seconds in spent.items():
            print(
                f"{Path(name).name:12}{change} {seconds * 1e3:7.3f} ms, "
                f"{size / seconds / 1e6:.1f} M/s: "
                f"{rebuilt / seconds:.0f}x over Graph.from_edges, "
                f"{added / seconds:.0f}x over a sum in SciPy",
                flush=True,
            )


PARTS = {part.__name__: part for part in (algorithms, variants, updates, allocation)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run graphs", description=__doc__)
    parser.add_argument("graphs", nargs="*", help=f"files, or {', '.join(inputs.GENERATED)}")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS)[:3])
    parser.add_argument("--scale", type=int, default=20, help="2 to this power is the vertices")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--gap", type=Path, help="a folder that holds the GAP suite's programs")
    options = parser.parse_args()
    os.environ["OFFLOOM_DEVICE"] = options.device
    with ol.use(options.device):
        for part in options.only:
            PARTS[part](options)


if __name__ == "__main__":
    main()
