"""The check `coverage`: calibrated bounds hold as often as they promise."""

from statistics import fmean

from ...core.conformal import as_percent
from ..study import Study
from ..theory.splits import BoundedResult, Calibrated, Cohort, Score
from ..verdicts import Check, NotApplicable, Outcome, Reading, Witness


class Covers(Check):
    concerns = ()  # one look takes in every input

    def run(self, study: Study) -> Outcome:
        calibrated = _calibrated(study)
        cohorts, details = calibrated.cohorts, {"calibrations": [_details(cohort) for cohort in calibrated.cohorts]}
        if breach := calibrated.breach:
            summary = f"{breach.summary}. Calibrate on images that are like the inputs"
            return Outcome("failed", summary, witness=_witness(breach.worst), details=details)
        if calibrated.unbounded:
            raise NotApplicable(calibrated.unbounded)
        largest = max(cohorts, key=lambda cohort: len(cohort.results))
        sentences = [_on_splits(largest), _on_inputs(cohorts)]
        if len(cohorts) > 1:
            sentences.append(f"The inputs need {len(cohorts)} calibrations, and the splits are of the most used")
        if calibrated.doubts or not largest.splits:
            sentences += [f"The coverage is not shown, since {doubt}" for doubt in calibrated.doubts]
            return Outcome("measured", ". ".join(sentences), informative=False, details=details)
        informative = all(cohort.can_show_a_shift for cohort in cohorts)
        return Outcome("passed", ". ".join(sentences), informative=informative, details=details)

    def replay(self, study: Study, witness: Witness) -> Reading:
        calibrated = _calibrated(study)
        if breach := calibrated.breach:
            return Reading(breach.what, breach.value, breach.limit, True)
        bounds = [bound for cohort in calibrated.cohorts for bound in cohort.bounds]
        outside = fmean([not bound.is_in_range for bound in bounds] or [1.0])
        return Reading("the share of inputs outside the calibrated range", outside, None, False)


def _calibrated(study: Study) -> Calibrated:
    if study.calibrated is None:
        raise NotApplicable("the spec has no calibration")
    return study.calibrated


def _on_splits(cohort: Cohort) -> str:
    if not cohort.splits:
        return "there are too few images with a truth to hold one out"
    mean, pool = Score.mean(cohort.splits), len(cohort.calibration.trials) + len(cohort.trials)
    return (
        f"on {len(cohort.splits)} splits of {pool} images, the {as_percent(cohort.calibration.coverage)} bound covers "
        f"{mean.covered:.1%} of those held out, at {mean.ratio:.3g} times the error. The map covers "
        f"{mean.pixels_covered:.1%} of their pixels, at {mean.width:.3g} times the best constant width"
    )


def _on_inputs(cohorts: list[Cohort]) -> str:
    count, outside = sum(len(cohort.results) for cohort in cohorts), sum(cohort.outside for cohort in cohorts)
    if not any(cohort.own for cohort in cohorts):
        return f"With no truth, all that is known of the inputs is that {count - outside} of {count} are in range"
    covered = round(sum(cohort.own.covered * len(cohort.trials) for cohort in cohorts if cohort.own))
    weak = "" if all(cohort.can_show_a_shift for cohort in cohorts) else ", too few to show that they are of one kind"
    return f"Of the inputs, {covered} of {count} are within their bound{weak}"


def _details(cohort: Cohort) -> dict[str, object]:
    return {
        "images": len(cohort.calibration.trials),
        "inputs": len(cohort.results),
        "outside": cohort.outside,
        "on_inputs": cohort.own and vars(cohort.own),
        "on_splits": vars(Score.mean(cohort.splits)) if cohort.splits else None,
    }


def _witness(result: BoundedResult) -> Witness:
    assert result.image is not None and result.half_widths is not None
    arrays = {"x": result.image.cpu(), "half_width": result.half_widths.cpu()}
    if result.truth is not None:
        error = (arrays["x"] - result.truth).abs()
        arrays |= {"truth": result.truth, "error": error, "excess": (error - arrays["half_width"]).clamp_min(0)}
    return Witness({name: array / result.scale for name, array in arrays.items()}, {"input": result.name})
