"""Charts of quality against steps, and of where the time goes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from vstory.files import replacing
from vstory.metrics.bootstrap import Score
from vstory.studies.benchmark import STAGES, Result

_CHARTED = ("CIDEr-D", "BLEU-4", "METEOR", "retrieval")


def plot_steps(curves: Mapping[str, Mapping[int, Mapping[str, Score]]], path: Path) -> None:
    """`curves` holds scores by narrator, step count and metric."""
    counts = sorted({steps for curve in curves.values() for steps in curve})
    metrics = [
        name for name in _CHARTED if all(name in scores for curve in curves.values() for scores in curve.values())
    ]
    figure = Figure(figsize=(3.2 * len(metrics), 3.2), layout="constrained")
    for axes, metric in zip(figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True):
        for narrator, curve in curves.items():
            steps = sorted(curve)
            scores = [curve[count][metric] for count in steps]
            axes.plot(steps, [score.value for score in scores], marker="o", label=_literal(narrator))
            low, high = [s.low or s.value for s in scores], [s.high or s.value for s in scores]
            axes.fill_between(steps, low, high, alpha=0.15)
        axes.set(title=metric, xlabel="denoising steps", xscale="log", ylim=(0, None))
        axes.set_xticks(counts, map(str, counts))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    _save(figure, path)


def plot_times(results: Sequence[Result], path: Path) -> None:
    figure = Figure(figsize=(8, 1.4 + 0.45 * len(results)), layout="constrained")
    axes = figure.subplots()
    labels = [_literal(result.label) for result in results]
    before = [0.0] * len(results)
    for stage in STAGES[:-1]:
        medians = [result.seconds[stage].median for result in results]
        bars = axes.barh(range(len(results)), medians, left=before, label=stage, tick_label=labels)
        before = [left + width for left, width in zip(before, medians, strict=True)]
    axes.bar_label(bars, [f"{result.seconds['total'].median:.2f} s" for result in results], padding=4)
    axes.set(xlabel="median seconds a story", title=results[0].hardware, xlim=(0, 1.12 * max(before)))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    _save(figure, path)


def _literal(text: str) -> str:
    return text.replace("$", r"\$")


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)
