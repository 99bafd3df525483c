"""Run keras_pinn_uq and its peers one after another, and compare error against time.

The ratio compares the times at which each side first reaches the peer's best error within the
budget. Compiling counts; imports and measuring the error do not. Our times include one call of
`model.distribution` on the whole test grid. Every peer runs on the first seed, and the one with the
lowest error there runs on the others. Keep the machine otherwise idle.
"""

import argparse
import itertools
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
    add("--seeds", nargs="+", type=int, default=range(5), help="default: 0 to 4")
    add("--budget", type=float, default=90.0, help="seconds for each trial; default: 90")
    add("--network", action="store_true", help="insist on the network, in place of the default")
    add("--plot", type=Path, metavar="FILE", help="draw error against time")
    add("--json", type=Path, metavar="FILE", help="save every curve, and skip those present")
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


def compare(
    problem: str, seed: int, done: list[Result], options: argparse.Namespace
) -> list[Result]:
    """The trials of one problem and seed: the peers', and then ours."""

    def run(side: Side, **settings: float) -> Result:
        print(f"Running {side.name} on {problem}, seed {seed}", file=sys.stderr, flush=True)
        trial = side.run(options.environments, problem, seed, options.budget, **settings)
        return Result(problem, side.name, seed, **trial)

    earlier = [result for result in done if result.problem == problem and result.side in PEERS]
    names = [min(earlier, key=Result.best).side] if earlier else options.peers
    peers = [run(PEERS[name]) for name in names]
    # We stop by ourselves, so ask for more than the default wherever a peer got further.
    target = min([2 * DEFAULT_TOLERANCE, *(peer.best() for peer in peers)])
    return [*peers, run(OURS, tolerance=target / 2, network=options.network)]


def main() -> None:
    """Compare, writing the curves as it goes so that a stopped run loses little."""
    options = parse()
    stored = options.json.read_text() if options.json and options.json.exists() else "[]"
    done = [Result(**trial) for trial in json.loads(stored)]
    for seed, problem in itertools.product(options.seeds, options.problems):
        if not any((result.problem, result.seed) == (problem, seed) for result in done):
            done += compare(problem, seed, done, options)
            if options.json:
                options.json.write_text(json.dumps([asdict(result) for result in done]))
    problems: dict[str, dict[str, list[Result]]] = {}
    for result in sorted(done, key=lambda result: result.side != OURS.name):
        problems.setdefault(result.problem, {}).setdefault(result.side, []).append(result)
    for problem, sides in problems.items():
        print(f"\n{problem}\n{error_table(sides, options.budget)}")
        for name in list(sides)[1:]:
            print(ratio_table(sides[OURS.name], sides[name]))
    if options.plot:
        plot(problems, options.plot)


if __name__ == "__main__":
    main()
