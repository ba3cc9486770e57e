"""How often the interval of a corrected score holds the truth, by simulation. It prints a table of the docs."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.stats.judged_cases import NEARLY_ALL_RIGHT, WITH_LARGE_MISSES, WITH_SMALL_MISSES, coverage, simulated

RATED, DRAWS = (30, 50, 100), 4000


def main() -> None:
    print("| Cases and judge |", " | ".join(f"{rated} rated" for rated in RATED), "|\n|---|---|---|---|")
    for name, populations in (WITH_LARGE_MISSES | NEARLY_ALL_RIGHT | WITH_SMALL_MISSES).items():
        cells = (f"{coverage(*simulated(populations, rated, DRAWS)):.1f}" for rated in RATED)
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
