"""Runs the named parts, or the usual ones, and prints each ratio beside its target."""

import importlib
import os
import platform
import sys

from benchmarks.report import TABLE_HEAD

USUAL = ("training", "boosting", "kernels", "serving", "decisions", "lanes", "uploading", "jobs")
WITH_OWN_TABLES = {
    "features": "features.run",
    "book": "book.run",
    "quality": "quality.run",
    "accuracy": "accuracy.run",
    "other-sets": "quality.run_other_sets",
    "searches": "quality.run_searches",
}
PARTS = {name: f"{name}.run" for name in (*USUAL, "reasons", "lending", "soak")} | WITH_OWN_TABLES
PARTS["million"] = "jobs.a_million_rows"

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for part in sys.argv[1:] or USUAL:
        print(f"\n## {part}\n" + ("" if part in WITH_OWN_TABLES else f"\n{TABLE_HEAD}"), flush=True)
        module, function = PARTS[part].split(".")
        getattr(importlib.import_module(f"benchmarks.{module}"), function)()
