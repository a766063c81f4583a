"""Runs the named parts, or all of them, and prints each ratio beside its target."""

import importlib
import os
import platform
import sys

from benchmarks.report import TABLE_HEAD

PARTS = ("training", "serving", "uploading")

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for part in sys.argv[1:] or PARTS:
        print(f"\n## {part.capitalize()}\n\n{TABLE_HEAD}", flush=True)
        importlib.import_module(f"benchmarks.{part}").run()
