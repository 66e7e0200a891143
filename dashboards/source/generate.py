"""Writes the dashboards' JSON into a folder, by default the one above this file's."""

import json
import sys
from pathlib import Path

from overview import OVERVIEW
from workers import WORKERS

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1]
    for name, dashboard in [("overview", OVERVIEW), ("workers", WORKERS)]:
        (folder / f"{name}.json").write_text(json.dumps(dashboard, indent=2) + "\n")
