from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from vstory.cli import options as shared
from vstory.cli.console import Bars, set_up
from vstory.cli.options import option, step_counts

if TYPE_CHECKING:
    from vstory.studies.benchmark import Result, Spread


def benchmark(
    paths: shared.Paths = None,
    baseline: shared.Baselines = None,
    model: shared.Model = None,
    steps: shared.StepCounts = None,
    repeats: Annotated[int, option("Telling", "Timed stories for each narrator (5).", min=1, metavar="N")] = 5,
    json: shared.Json = False,
    plot: shared.Plot = None,
    force: shared.Force = False,
    device: shared.Device = None,
    precision: shared.Precision = None,
) -> None:
    """Time DiffuVST beside other narrators, without the feature cache.

    vstory benchmark --steps 10
    vstory benchmark ./panels/ --steps 4,10,16 --baseline all --plot times.png
    """
    from vstory.backbone.cache import FeatureCache
    from vstory.brief import Brief
    from vstory.checkpoint import Checkpoint
    from vstory.cli.setup import find_baselines, require_chart, source_of
    from vstory.options import Options
    from vstory.story import dump_json
    from vstory.studies import benchmark as study

    counts = step_counts(steps)
    require_chart(plot, force=force)
    brief = Brief.of(source_of(paths))
    first = Checkpoint.find(model)
    Options(steps=counts[0]).completed(first.config.options, first.name)
    brief.checked(first.config.backbone.side, FeatureCache(enabled=False))
    contenders = [study.Contender(first.name, count, device, precision) for count in counts]
    contenders += [study.Contender(one.name, None, device, precision) for one in find_baselines(baseline, first)]
    results = study.benchmark(brief, contenders, repeats, Bars(), set_up)
    ours, rivals = results[: len(counts)], results[len(counts) :]
    if json:
        listed = [asdict(one) | {"speedup": {rival.model: one.speedup_over(rival) for rival in rivals}} for one in ours]
        print(
            dump_json({"pictures": len(brief.cues), "repeats": repeats, "results": [*listed, *map(asdict, rivals)]}),
            end="",
        )
    else:
        print(f"{len(brief.cues)} pictures on {results[0].hardware}")
        print(f"Milliseconds a story: the median of {repeats}, ± half the interquartile range\n")
        _show(ours, rivals)
    if plot:
        from vstory.studies.plots import plot_times

        plot_times(results, plot)


def _show(ours: list["Result"], rivals: list["Result"]) -> None:
    from vstory.cli.display import show_table
    from vstory.studies.benchmark import STAGES

    results = [*ours, *rivals]
    rows = [[one.label, *(_milliseconds(one.seconds[stage]) for stage in STAGES)] for one in results]
    show_table(["", *STAGES], rows)
    print()
    rows = [
        [one.label, one.encoder_precision or "", one.narrator_precision, f"{one.stories_per_second:.2f}", _memory(one)]
        for one in results
    ]
    show_table(["", "encoder", "narrator", "stories/s", "peak MB"], rows)
    if rivals:
        print()
        rows = [
            [f"{one.label} against {rival.label}", *(f"{ratio:.1f}x" for ratio in one.speedup_over(rival).values())]
            for one in ours
            for rival in rivals
        ]
        show_table(["times as fast", "writing", "end to end"], rows)


def _milliseconds(spread: "Spread") -> str:
    return f"{1000 * spread.median:.1f} ±{500 * (spread.high - spread.low):.1f}"


def _memory(result: "Result") -> str:
    host = f"{result.peak_bytes / 1e6:.0f}" if result.peak_bytes else "unknown"
    return host + (f" + {result.peak_device_bytes / 1e6:.0f} GPU" if result.peak_device_bytes else "")
