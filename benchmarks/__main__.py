"""Run one of the benchmarks behind docs/results.md. `NAME --help` describes it."""

import argparse
import importlib

NAMES = (
    "conversations",
    "identification",
    "role-tables",
    "text-roles",
    "language-models",
    "speed",
    "interfaces",
    "adaptation",
    "redaction",
    "vocabulary",
    "text-style",
    "archive",
    "application",
    "live",
    "editor",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the benchmark's own arguments")
    arguments = parser.parse_args()
    module = importlib.import_module(f"benchmarks.{arguments.name.replace('-', '_')}")
    benchmark_parser = argparse.ArgumentParser(prog=f"{parser.prog} {arguments.name}", description=module.__doc__)
    if hasattr(module, "add_arguments"):
        module.add_arguments(benchmark_parser)
    module.run_benchmark(**vars(benchmark_parser.parse_args(arguments.arguments)))


if __name__ == "__main__":
    main()
