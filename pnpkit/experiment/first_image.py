"""The first image of a batch, as a prior that chooses its own strength sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from torch import Tensor

from ..core.fidelity import Fidelity
from ..defaults.conditions import Conditions, measure, measure_block
from ..defaults.scans import with_model_error
from ..defaults.spikes import spikes_in
from ..defaults.start import smooth_start
from ..defaults.volumes import measure_volume, positive_start
from .survey import Survey


@dataclass
class FirstImage:
    """Nothing is measured until a prior asks."""

    fidelity: Fidelity
    """That of the whole batch."""
    survey: Survey
    data_weight: Callable[[Fidelity], float | None]
    is_minimised: bool
    most_coverage: float = 1.0
    asked: set[str] = field(default_factory=set)
    """The blocks whose priors have asked for their conditions."""

    @cached_property
    def _despiked(self) -> tuple[Fidelity, int, Tensor | None]:
        y = self.fidelity.y[:1]
        spikes, image = spikes_in(self.fidelity.operator, y)
        count = int(spikes.count_nonzero())
        return self.fidelity.with_data(y - spikes if count else y), count, image if count else None

    def conditions(self, block: str) -> Conditions:
        self.asked.add(block)
        fidelity, survey = self._despiked[0], self.survey
        of_image = survey.once("x", lambda: self._measured(fidelity))
        of_image = replace(
            of_image, is_minimised=self.is_minimised, coverage=min(of_image.coverage, self.most_coverage)
        )
        return of_image if block == "x" else measure_block(fidelity, block, of_image)

    def _measured(self, fidelity: Fidelity) -> Conditions:
        noise, weight = self.survey.noise(fidelity), self.data_weight(fidelity)
        if fidelity.least is None:
            found = measure(fidelity, noise, weight)
            return with_model_error(found) if self.survey.known_noise(fidelity) is None else found
        return measure_volume(fidelity, self.linear_start(), noise, weight)

    def without_spikes(self) -> tuple[Fidelity, Tensor | None]:
        """Its fidelity, and the hot pixels that go back into its answer."""
        fidelity, count, kept = self._despiked
        if not count:
            return fidelity, None
        pixels = f"{count} {'isolated ' * (kept is None)}pixel{'s' * (count > 1)} far beyond all the others"
        if kept is None:
            self.survey.warnings.append(
                f"The neighbours' value replaced {pixels}, too sharp to have come through the operator."
            )
        else:
            self.survey.inferred.append(f"The prior did not see {pixels}, which the result has as measured.")
        return fidelity, kept

    def linear_start(self) -> Tensor:
        return self.survey.once("start", lambda: self.linear_start_for(self._despiked[0]))

    def linear_start_for(self, fidelity: Fidelity) -> Tensor:
        if fidelity.least is not None:
            return positive_start(fidelity)
        return smooth_start(fidelity, self.conditions("x"), self.survey.constants)
