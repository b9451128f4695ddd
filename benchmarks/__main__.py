"""Run every benchmark, or those named, each in a process of its own. `--full` runs them at their largest sizes."""

import subprocess
import sys
import time
from pathlib import Path

NAMES = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef main(" in path.read_text("utf-8")
)

options = [word for word in sys.argv[1:] if word.startswith("-")]
chosen = [word for word in sys.argv[1:] if word not in options] or NAMES
if unknown := set(chosen) - set(NAMES):
    sys.exit(f"There is no benchmark {', '.join(sorted(unknown))}. Choose from {', '.join(NAMES)}.")
subprocess.check_call([sys.executable, "-m", "tempocat", "compile"], stdout=sys.stderr)  # or some figures would hold it
failed = []
for name in chosen:
    print(f"\n## {name}", flush=True)
    start = time.monotonic()
    if subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *options]):
        failed.append(name)
    print(f"\n{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
