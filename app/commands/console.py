"""Messages and progress bars. They go to standard error, which leaves standard output to tables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar, and yield the `progress(done, total)` callback that long jobs take."""
    from rich.progress import Progress

    with Progress(console=console) as bar:
        task = bar.add_task(description, total=None)
        try:
            yield lambda done, total: bar.update(task, completed=done, total=total)
        except Exception:
            bar.remove_task(task)  # leave the error's message alone on the screen
            raise
