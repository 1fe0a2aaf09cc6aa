"""What a calibrated bound promises. It needs no property of the operator, the prior or the solver."""

from collections.abc import Iterator

from ...core.conformal import as_percent
from ..study import Study
from ..theorem import Conclusion, Premise, Theorem
from ..verdicts import digits


class Cover(Theorem):
    result, topic = "COVER", "Calibrated error"
    citation = "conformal prediction, and Angelopoulos et al. 2022"
    schemes, any_solver, about_the_run = (), True, False

    def premises(self, study: Study) -> Iterator[Premise]:
        study.require_a_known_operator()
        if (calibrated := study.calibrated) is None:
            remedy = "add calibration: {images: ...}, with images like the inputs"
            yield Premise("there are calibration images", "the spec has no calibration", remedy=remedy)
            return
        study.require_a_function()
        yield Premise("every result has a bound", calibrated.unbounded, certified=True)
        yield Premise(
            "the method treats calibration images as it treats the inputs", "; ".join(calibrated.doubts) or None
        )
        breach = calibrated.breach
        yield Premise("the inputs are like the calibration images", breach.summary if breach else None)

    def conclusion(self, study: Study) -> Conclusion:
        assert study.calibrated is not None
        cohorts = study.calibrated.cohorts
        bounds, share = [bound for c in cohorts for bound in c.bounds], as_percent(cohorts[0].calibration.coverage)
        statement = (
            f"for an image drawn as the calibration images were, the RMS error is within error_bound with a "
            f"probability of at least {share}, and the map is expected to cover at least {share} of the pixels. Both "
            "are averages over such images and over calibration sets. Neither holds for each image or each pixel, "
            "for images of another kind, or if the method was trained or tuned on the calibration images"
        )
        if bounds[0].trial is None:
            statement += (
                ". The operator and the kind of noise must be exactly as stated, and an estimated noise level right"
            )
        grounds = (
            f"{min(len(cohort.calibration.trials) for cohort in cohorts)} calibration images; the largest bound is "
            f"{digits(max(bound.rms for bound in bounds))}"
        )
        if outside := sum(cohort.outside for cohort in cohorts):
            grounds += f"; {outside} of {len(bounds)} inputs lie outside the calibrated range, so theirs may not hold"
        return Conclusion(statement, grounds=grounds)
