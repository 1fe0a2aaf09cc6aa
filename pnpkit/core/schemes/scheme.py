"""What a solver says about its step: the map, the variable that distances are measured in, and the safe steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from torch import Tensor

from ..fidelity import Blocks
from ..problem import Problem

State = Mapping[str, Tensor]
"""The blocks, and whatever else a solver carries from step to step. Every entry is batched."""


class Scheme(ABC):
    """A map from one state to the next, for a step size `gamma`."""

    name: str
    """The scheme's name in words, for reports."""
    variable: str = "the image"
    """What `point` is, in words."""
    theta: float | None = None
    """For convergence the prior must be theta-averaged for this theta. None if any theta below 1 will do."""
    uses_prox: bool = False
    """Whether the step calls the data prox, which must then be exact for a guarantee."""
    momentum: bool = False
    """Whether Nesterov's momentum suits the map."""
    is_a_map: bool = True
    """False where the solver chooses among updates, so that distances between its iterates mean nothing."""
    limit: str = ", if it has a fixed point"
    """What follows "The run is proved to converge" in a report."""

    @abstractmethod
    def step(self, problem: Problem, state: State, gamma: float) -> State:
        """The next state."""

    @property
    def symbol(self) -> str:
        """The map's name in report.json and in witnesses."""
        return self.name

    def init(self, problem: Problem, start: Blocks) -> State:
        """The first state, from the start of each block."""
        return dict(start)

    def point(self, state: State) -> Tensor:
        """The variable in which distances are measured."""
        return state["x"]

    def state_at(self, problem: Problem, point: Tensor) -> State:
        """The inverse of `point`, on the states that a step can give."""
        return {"x": point}

    def step_limit(self, problem: Problem, smoothness: float) -> float | None:
        """Steps in (0, limit) are safe if grad g has this Lipschitz constant. None where nothing is claimed."""
        return None

    def auto_step(self, problem: Problem) -> float:
        return 1 / (problem.fidelity.curvature("x") if self.uses_prox else problem.smoothness())

    def data_weight(self, problem: Problem, gamma: float) -> float:
        """The factor on g, against the prior, at a fixed point."""
        return gamma

    def step_of_t(self, gamma: float) -> float | None:
        """The step at which T = D(I - step grad g) has this map's fixed points, if there is one."""
        return None

    def matching_tau(self, problem: Problem, gamma: float) -> float:
        """The weight of the prior at which RED's answer corresponds to this map's. At most 0 if none does."""
        return 1 / gamma - problem.smoothness()


@dataclass(frozen=True)
class Anchor:
    """An image w that errors are measured from, as one scheme sees it."""

    image: Tensor
    point: Tensor
    """Where the scheme's variable would rest if w were the answer."""
    denoised: Tensor
    """D(point)."""
    pull: Tensor
    """How far the data move `point` before the prior sees it."""
    defect: float
    """The rest of what keeps w from being a fixed point."""


class RatedScheme(Scheme):
    """A scheme with an error recursion, for least squares. In its own variable p, and for any anchor,

        |p+ - anchor.point| <= K q |p - anchor.point| + K |anchor.pull| + anchor.defect,

    where K comes from the prior and q from the data.
    """

    recursion: str
    """The inequality's id in report.json."""
    shift: float = 0.0
    """K is derived from the Lipschitz constant of D - shift I."""

    def prior_factor(self, lipschitz: float) -> float:
        """K, which is infinite if the recursion does not hold for such a prior."""
        return lipschitz

    @abstractmethod
    def data_factor(self, problem: Problem, gamma: float, mu: float, lam: float) -> float:
        """q, where |A(x - w)|^2 >= mu |x - w|^2 for the image x and the anchor w."""

    @abstractmethod
    def rates(
        self, problem: Problem, gamma: float, smallest: float, largest: float, lipschitz: Callable[[float], float]
    ) -> list[float]:
        """Lipschitz constants of the whole map, from the eigenvalues of A'A and from Lip(D - shift I) by shift.

        Each is below 1 on one interval of steps, or on none.
        """

    def rate_on_model(self, gamma: float, smallest: float, largest: float, lam: float, subspace: bool) -> float | None:
        """The rate where D projects onto a subspace, or a union of them, on which A'A has these eigenvalues."""
        return None

    @abstractmethod
    def anchor(self, problem: Problem, w: Tensor, gamma: float) -> Anchor: ...

    @abstractmethod
    def measured_factor(
        self, problem: Problem, state: State, following: State, anchor: Anchor, gamma: float, slack: float
    ) -> float | None:
        """K on one step of the map. None where only rounding, of size `slack`, tells the two points apart."""

    def bound_without_factor(
        self, problem: Problem, state: State, following: State, anchor: Anchor, gamma: float, q: float
    ) -> float | None:
        """A bound on |p+ - anchor.point| that holds for every prior, if the scheme has one."""
        return None

    def image_error(self, anchor: Anchor, k: float, distance: float) -> float:
        """A bound on |x - w|, from that on |p - anchor.point|."""
        return distance
