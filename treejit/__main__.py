"""`python -m treejit warm` compiles all kernels now."""

import argparse

from treejit.warming import warm, warm_in_background


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m treejit")
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("warm", help="compile all kernels into the cache, so that no later run waits")
    command.add_argument("--jobs", type=int, default=-1, help="the number of processes (default: one for each core)")
    command.add_argument("--background", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.jobs == 0:
        parser.error("--jobs must not be 0")
    if arguments.background:
        warm_in_background()
    else:
        warm(arguments.jobs)


if __name__ == "__main__":
    main()
