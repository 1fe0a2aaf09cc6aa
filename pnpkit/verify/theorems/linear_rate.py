"""Douglas-Rachford as a contraction."""

from collections.abc import Iterator

from ...core.schemes import DouglasRachford
from ..certificates.operators import on_all_images
from ..study import Study
from ..theorem import Conclusion, Premise, Theorem
from ..theory.rates import Rate, proved_rate, searched_rate
from ..theory.remedies import rate_is_below_one


def _rate(study: Study) -> Rate | None:
    proved, everywhere = study.shared(proved_rate), on_all_images(study.of_operator)
    if (proved and proved.c < 1) or not (everywhere and everywhere.smallest > 0):
        return proved
    searched = study.shared(searched_rate)
    return searched if searched.c < 1 else proved or searched


class LinearRate(Theorem):
    result, topic, citation = "DRS-RATE", "Linear rate", "Ryu et al., Theorem 2, extended"
    schemes = (DouglasRachford,)

    def premises(self, study: Study) -> Iterator[Premise]:
        study.require_least_squares()
        if rate := _rate(study):
            yield rate_is_below_one(study, rate)
        else:
            yield Premise("the rate is below 1", "the operator is not shown to be injective, and no rate is proved")

    def conclusion(self, study: Study) -> Conclusion:
        rate = _rate(study)
        assert rate is not None
        distance = f"the distance of {DouglasRachford.variable} from its limit"
        statement = "the run converges to the only fixed point"
        return Conclusion(statement, True, rate.steps(), rate.c, distance, grounds=rate.source)
