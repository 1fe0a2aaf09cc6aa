"""Images whose priors choose their own strength share a batch, and come out as they do alone."""

import copy
from collections import Counter
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import pnpkit
from pnpkit.experiment import slices
from pnpkit.experiment.batches import as_one, batch_key
from pnpkit.experiment.experiment import Experiment
from pnpkit.solvers.driver import run
from tests.helpers import distance, picture

GREY = torch.stack([picture(16), 0.3 * picture(16, top=200), picture(16, left=20, top=120)]).double()
COLOUR = torch.cat([GREY, GREY.roll(1, 0), GREY.flip(2)], 1)
KSPACE = pnpkit.build(data=GREY, operator="mri", prior="identity").problem.y[:, 0]
SHORT = {"max_iter": 4}
CASES = {
    "mri": {"operator": "mri"},
    "blocks": {"operator": {"type": "block_cs", "block": 6}},
    "near step": {"operator": "downsample"},
    "gradients": {"operator": {"type": "blur", "kernel": torch.eye(5) / 5}},
    "colour": {"data": {"images": COLOUR, "rgb": True, "noise": 0.01}, "operator": "inpainting"},
    "guided colour": {"data": {"images": COLOUR, "rgb": True, "noise": 0.01}, "operator": "blur"},
    "complex, dithered": {
        "data": {"images": GREY + 0j, "noise": 0.4},
        "operator": {"type": "parallel_mri", "coils": 2},
    },
    "stepped": {"operator": "mri", "solver": {"type": "pnp_pgm", "max_iter": 5}},
    "fixed point": {"operator": "inpainting", "prior": "certified", "solver": {"tol": 3e-3}},
    "an operator for each slice": {"data": {"measurements": list(KSPACE), "noise": 0.01}, "operator": "mri"},
}


@pytest.mark.parametrize("name", CASES)
def test_a_batch_gives_the_pictures_of_one_at_a_time(monkeypatch, name):
    parts, sizes = {"data": {"images": GREY, "noise": 0.01}, "solver": SHORT, **CASES[name], "device": "cpu"}, []
    monkeypatch.setattr(slices, "as_one", lambda setups: sizes.append(len(setups)) or as_one(setups))
    together = pnpkit.solve(**parts)
    assert max(sizes) > 1
    monkeypatch.setitem(slices.BATCH_PIXELS, "cpu", 1)
    for joined, alone in zip(together, pnpkit.solve(**parts), strict=True):
        assert distance(joined.image, alone.image) < 1e-7
        assert (joined.stop, joined.prior_calls, joined.inferred) == (alone.stop, alone.prior_calls, alone.inferred)
        assert joined.history == pytest.approx(alone.history, rel=1e-4)


class Launches(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.counts[func] += 1
        return func(*args, **(kwargs or {}))


def on_meta(setup):
    fidelity = copy.copy(setup.problem.fidelity)
    fidelity.y = fidelity.y.to("meta")
    return replace(setup, problem=replace(setup.problem, fidelity=fidelity), start={"x": setup.start["x"].to("meta")})


@pytest.mark.parametrize("operator", ["mri", {"type": "blur", "kernel": torch.eye(5) / 5}], ids=["closed", "gradients"])
def test_on_an_accelerator_more_images_take_no_more_launches_and_nothing_waits(monkeypatch, operator):
    """Reading a meta tensor, which on a GPU is a wait, raises."""
    experiment = Experiment(pnpkit.load(data=GREY, operator=operator, solver=SHORT), "cpu")
    (group,) = experiment.groups
    setups = [experiment.setup(group, [part]) for part in group.slices]
    assert len(set(map(batch_key, setups))) == 1
    longest = max(setups, key=lambda setup: setup.solver.step_size(setup.problem))
    is_closed = operator == "mri"
    monkeypatch.setattr(type(longest.problem.fidelity), "_has_closed_form", lambda *_: is_closed)

    def launches(chosen):
        totals = []

        def note(share, running):
            totals.append(mode.counts.total())
            if len(totals) == 2:
                raise StopIteration

        with pytest.raises(StopIteration), Launches() as mode:
            run(as_one([on_meta(setup) for setup in chosen]), note)
        return totals[1] - totals[0]

    other = next(setup for setup in setups if setup is not longest)
    assert launches([longest, other, *setups, *setups]) <= 1.02 * launches([longest, other])


def test_an_image_keeps_its_step_when_the_first_one_leaves_the_batch():
    def setup(gain):
        operator = {"type": "matrix", "file": gain * torch.eye(256).double()}
        return pnpkit.build(data={"images": GREY[0], "noise": 0.02 * gain}, operator=operator, solver="pnp_pgm")

    first, second = setup(1), setup(3)
    joined = as_one([first, second])
    left, x = joined.problem.select(slice(1, 2)), second.start["x"] + 0.1
    expected = second.problem.S(x, second.solver.step_size(second.problem))
    assert distance(left.S(x, joined.solver.step_size(left)), expected) < 1e-9
