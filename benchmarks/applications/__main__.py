"""Time the terrain and imaging examples, and sorting, beside the peers that are installed."""

import argparse

from benchmarks.applications import imaging, terrain

PARTS = {"terrain": terrain.main, "filters": imaging.time_filters, "sort": imaging.time_sorts}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.applications", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    for name in parser.parse_args().only:
        PARTS[name]()


if __name__ == "__main__":
    main()
