"""Run every benchmark, or those named, each in a process of its own. `--full` runs them at their largest sizes."""

import subprocess
import sys
from pathlib import Path

NAMES = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef main(" in path.read_text("utf-8")
)

options = [word for word in sys.argv[1:] if word.startswith("-")]
chosen = [word for word in sys.argv[1:] if word not in options] or NAMES
if unknown := set(chosen) - set(NAMES):
    sys.exit(f"There is no benchmark {', '.join(sorted(unknown))}. Choose from {', '.join(NAMES)}.")
failed = False
for name in chosen:
    print(f"\n## {name}", flush=True)
    failed |= subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *options]) != 0
sys.exit(failed)
