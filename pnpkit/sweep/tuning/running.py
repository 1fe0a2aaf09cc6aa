"""The sweep on the validation images, the winners on the test images, and the files."""

import itertools
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from ...io.output import OutputFolder, Outputs
from ...registry import Config
from ...report.paths import paths_in, without_folders
from ...spec.document import Document
from ...spec.loading import checked
from ...spec.model import Sources
from ..cell import Result
from ..grid import Grid
from ..ranking import Tally
from ..running import Options, Runner, write_cells
from ..table import Row
from . import specs
from .convergence import verdict
from .outcome import Metric, Tuning, Winner
from .overlap import require_apart
from .picking import best, edges
from .roles import Candidate, contests
from .tables import Table

RECORD, VALIDATION = "tune.json", ("validation.csv", "validation.html")
TABLES = {"table.csv": Table.csv, "table.md": Table.markdown, "table.tex": Table.latex}
OUTPUTS = Outputs("tune", RECORD, lambda name: name in (*TABLES, *VALIDATION) or name.startswith(f"{specs.FOLDER}/"))


class _Arguments(Config):
    validation: Sources
    test: Sources
    metric: Metric


def run_tuning(grid: Grid, validation: Any, test: Any, metric: str, out: Path, **options: Any) -> Table:
    """The keywords are the fields of `Options`."""
    given = checked(_Arguments, {"validation": validation, "test": test, "metric": metric}, Document(), {})
    folder, runner = OutputFolder(out), Runner(grid, out, Options(**options))
    seen, held_out = grid.with_images(given.validation), grid.with_images(given.test)
    rivals, of_cells = contests(seen)
    firsts = (seen.cell(candidates[0].cells[0]).spec for candidates in rivals.values())
    crops = [spec.data.crop for spec in firsts if spec]
    counts, warnings = require_apart(seen.first_valid_spec(), held_out.first_valid_spec(), crops)
    files = dict(zip(rivals, specs.file_names(rivals), strict=True))

    def count(row: Row) -> None:
        (candidate := of_cells[row["cell"]]).tally.add(row)
        candidate.message = candidate.message or row["message"] or ""

    with folder.writing(OUTPUTS), runner:
        folder.reserve([RECORD, *TABLES, *VALIDATION, *files.values()], map(str, grid.files))
        folder.retire()
        write_cells(folder, seen, runner.run(seen, seen, "validation cell"), VALIDATION, count)
        picked = {pair: best(candidates, given.metric) for pair, candidates in rivals.items()}
        cells = [values for one in picked.values() if _is_scored(one, given.metric) for values in one.cells]
        tested, winners = runner.run(held_out, cells, "test cell", is_judged=True)(), []
        for pair, candidate in picked.items():
            if not _is_scored(candidate, given.metric):
                winners.append(_without_a_winner(pair, candidate, given.metric))
                continue
            winner = _scored(pair, candidate, given.metric, list(itertools.islice(tested, len(candidate.cells))))
            spec, at_edge = held_out.cell(candidate.cells[0]).spec, edges(seen, candidate, rivals[pair], given.metric)
            assert spec is not None
            specs.write_spec(folder, files[pair], spec)
            winners.append(replace(winner, edges=dict(at_edge), spec=spec, file=files[pair]))
        tuning = Table(winners, given.metric, counts, warnings, runner.computed)
        for name, table in TABLES.items():
            folder.write(name, table(tuning))
        folder.write_json(RECORD, _record(tuning))
    return tuning


def _is_scored(candidate: Candidate, metric: str) -> bool:
    return not candidate.tally.unsolved and candidate.tally.mean(metric) is not None


def _worst(tally: Tally) -> str:
    return next((status for status, _ in tally.statuses.most_common() if status != "ok"), "ok")


def _without_a_winner(pair: tuple[str, str], nearest: Candidate, metric: str) -> Winner:
    if nearest.tally.unsolved:
        return Winner(*pair, _worst(nearest.tally), f"no setting solved every validation image: {nearest.message}")
    return Winner(*pair, "refused", f"the validation images are too small to have an {metric.upper()}; use psnr")


def _scored(pair: tuple[str, str], candidate: Candidate, metric: str, tested: Sequence[tuple[Row, Result]]) -> Winner:
    tally, results = Tally(), [result for _, result in tested]
    for row, _ in tested:
        tally.add(row)
    status, message = _worst(tally), ""
    if status != "ok":
        message = f"on the test images, {next(row['message'] for row, _ in tested if row['status'] == status)}"
    elif (status := _worst(candidate.tally)) != "ok":
        message = f"no setting was ok on the validation images: {candidate.message}"
    convergence = verdict(results)
    if convergence == "diverged":  # a slow drift shows only to a check, and leaves a picture
        status, message = "diverged", message or "a run on the test images drifts away"
    is_whole = not tally.unsolved and convergence != "diverged"
    items = [item | {"objective": None} for result in results for item in result.get("items", [])]
    paths = paths_in(candidate.settings)
    return Winner(
        *pair,
        status,
        message,
        {key: without_folders(v, paths) if isinstance(v, str) else v for key, v in candidate.settings.items()},
        candidate.tally.mean(metric),
        tally.mean("psnr") if is_whole else None,
        tally.mean("ssim") if is_whole else None,
        convergence,
        warnings=list(dict.fromkeys(sentence for item in items for sentence in item["warnings"])),
        items=items,
    )


def _record(tuning: Tuning) -> dict[str, Any]:
    names = [field.name for field in fields(Winner) if field.name != "spec"]
    return {
        "version": 1,
        "ok": tuning.ok,
        "metric": tuning.metric,
        "images": dict(zip(("validation", "test"), tuning.counts, strict=True)),
        "warnings": tuning.warnings,
        "winners": [{name: getattr(winner, name) for name in names} for winner in tuning],
    }
