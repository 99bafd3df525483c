"""Run keras_pinn_uq and its peers one after another, and compare error against time.

The ratio compares the times at which each side first reaches the peer's best error within the
budget. Compiling counts; imports and measuring the error do not. Our times include one call of
`model.distribution` on the whole test grid. Keep the machine otherwise idle.
"""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from peers.environments import BENCHMARKS, OURS, PEERS, Side
from peers.problems import PROBLEMS
from peers.results import Result, error_table, plot, ratio_table

DEFAULT_TOLERANCE = 1e-4  # that of `PINN.fit`


def parse() -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS), help="default: all")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all")
    add("--seeds", nargs="+", type=int, default=[0], help="such as 0 1 2 3 4; default: 0")
    add("--budget", type=float, default=90.0, help="seconds for each trial; default: 90")
    add("--plot", type=Path, metavar="FILE", help="draw error against time")
    add("--json", type=Path, metavar="FILE", help="save every curve")
    add(
        "--environments",
        type=Path,
        metavar="DIR",
        default=BENCHMARKS / ".peers",
        help="holds a virtual environment named after each peer, created if missing",
    )
    options = parser.parse_args()
    if not options.budget > 0:
        parser.error(f"--budget must be positive; received {options.budget}")
    for path in filter(None, (options.plot, options.json)):
        if not path.parent.is_dir():  # found now, not after an hour of trials
            parser.error(f"cannot write {path}: its folder does not exist")
    return options


def compare(problem: str, options: argparse.Namespace) -> dict[str, list[Result]]:
    """Every side's trials on one problem, in the order of the seeds."""

    def run(side: Side, seed: int, **settings: float) -> Result:
        print(f"Running {side.name} on {problem}, seed {seed}", file=sys.stderr, flush=True)
        trial = side.run(options.environments, problem, seed, options.budget, **settings)
        return Result(problem, side.name, seed, **trial)

    peers = {name: [run(PEERS[name], seed) for seed in options.seeds] for name in options.peers}
    ours = []
    for index, seed in enumerate(options.seeds):
        # We stop by ourselves, so ask for more than the default wherever a peer got further.
        targets = [results[index].best() / 2 for results in peers.values()]
        ours.append(run(OURS, seed, tolerance=min([DEFAULT_TOLERANCE, *targets])))
    return {OURS.name: ours, **peers}


def main() -> None:
    """Compare, writing the files after each problem so that a later failure loses little."""
    options, problems = parse(), {}
    for problem in options.problems:
        sides = problems[problem] = compare(problem, options)
        print(f"\n{problem}\n{error_table(sides, options.budget)}")
        for name in options.peers:
            print(ratio_table(sides[OURS.name], sides[name]), flush=True)
        if options.json:
            trials = [trial for done in problems.values() for r in done.values() for trial in r]
            options.json.write_text(json.dumps([asdict(trial) for trial in trials]))
        if options.plot:
            plot(problems, options.plot)


if __name__ == "__main__":
    main()
