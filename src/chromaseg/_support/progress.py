"""Messages and progress bars, on stderr."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("chromaseg")


def counted(count: int, noun: str) -> str:
    """As in "1 scan" and "2 scans"."""
    return f"{count} {noun}" + "s" * (count != 1)


@contextmanager
def bar(title: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each item. The bar, with the time left, shows only on a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):  # Importing rich takes a tenth of a second.
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "left")
    with Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=2,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as shown:
        task = shown.add_task(title, total=total, completed=done)
        yield lambda: shown.advance(task)
