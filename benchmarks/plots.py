"""One look for every plot in docs/."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


@contextmanager
def figure_of(path: Path, panels: int) -> Iterator[Any]:
    figure = Figure(figsize=(4.6 * panels + 1, 3.8), layout="constrained")
    axes = figure.subplots(1, panels, squeeze=False)[0]
    yield axes
    for panel in axes:
        panel.grid(alpha=0.3)
        if panel.get_legend_handles_labels()[0]:
            panel.legend(fontsize=8)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
