"""Time lpquant beside its peers on the same arrays.

python -m benchmarks --data FOLDER              # everything
python -m benchmarks --only main --peers R      # the main table, against R quantreg
"""

import argparse
import re
import sys
from pathlib import Path

from benchmarks.cases import CASES, distinct_when_cut
from benchmarks.chart import save_chart
from benchmarks.claims import CLAIMS
from benchmarks.peers import APART_MODULES, PYTHON_MODULES, R_PACKAGES
from benchmarks.race import Settings, installed, race
from benchmarks.tables import figure, ratio_row, report
from benchmarks.tasks import load_kernels

PEERS = [*R_PACKAGES, *APART_MODULES, *PYTHON_MODULES]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--only", default="", metavar="PATTERN", help="a regular expression for rows of --list")
    add("--list", action="store_true", help="print the names of the rows and stop")
    add("--peers", nargs="*", default=PEERS, choices=PEERS, help="default: all; may be empty")
    add("--quick", action="store_true", help="cut the data down, to see that everything runs")
    add("--rscript", default="Rscript", help="an Rscript that has quantreg and conquer")
    add("--peer-python", default=sys.executable, help="a Python that has pinball-qr and pyfixest")
    add("--data", type=Path, metavar="FOLDER", help="holds cps1988, diamonds and flights.csv.gz")
    add("--output", type=Path, metavar="FOLDER", help="write results.md and speed.png here")
    add("--patience", type=float, default=6, help="skip a peer expected to need more seconds")
    return parser


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    try:
        wanted = re.compile(options.only, re.IGNORECASE).search
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")
    cases = {name: case for case in CASES if wanted(name := f"{case.table}/{case.name}")}
    measures = {name: measure for key, measure in CLAIMS.items() if wanted(name := f"claims/{key}")}
    if options.quick:
        cases = distinct_when_cut(cases)
    if not cases and not measures:
        parser.error("--only matches no row. --list prints their names.")
    if options.list:
        print(*cases, *measures, sep="\n")
        return 0
    if options.output:
        options.output.mkdir(parents=True, exist_ok=True)
    peers = installed(options.peers, options.rscript, options.peer_python)
    settings = Settings(
        peers, options.rscript, options.data, options.quick, options.patience, options.peer_python
    )
    load_kernels()

    races, claims = [], []
    for name, case in cases.items():
        if (work := case.workload(options.data, options.quick)) is None:
            print(f"Skipping {name}: --data has no {case.source}.csv.gz", file=sys.stderr)
            continue
        races.append(race(case, work, settings))
        print(name, *ratio_row(races[-1], not options.quick)[1:], sep=" | ", file=sys.stderr)
    for measure in measures.values():
        for claim in measure(settings):
            claims.append(claim)
            print(f"{claim.name}: {figure(claim.measured)}", file=sys.stderr)

    text = report(races, claims, peers, options.quick)
    print(text)
    if options.output:
        (options.output / "results.md").write_text(text, encoding="utf-8")
        if charted := [race for race in races if race.case.table == "main"]:
            save_chart(charted, options.output / "speed.png")
    return any(race.timings["lpquant"].seconds is None for race in races)


if __name__ == "__main__":
    sys.exit(main())
