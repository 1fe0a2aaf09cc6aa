from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import pnpkit
from pnpkit.train.optimiser import Optimiser
from tests.helpers import picture
from tests.train.helpers import TINY, card, same_weights

ENERGY = TINY | {"type": "energy"}
NOISY = {"operator": {"type": "inpainting", "ratio": 1}, "noise": [0.1, 0.1]}
TASK = {"type": "stationary", "problems": [NOISY], "visits": 3, "updates": 3}


def test_an_energy_learns_to_denoise_and_a_spec_can_name_it(train):
    assert train(network=ENERGY, task={"sigma": 0.1}, steps=60, learning_rate=0.03, arithmetic="bfloat16")[0] == 0
    before, after = (row["psnr"]["sigma 0.1"] for row in card()["training"]["history"])
    assert after > max(before, 20) + 1
    (item,) = pnpkit.solve(data=picture(), operator="blur", prior="out/weights.safetensors")
    assert item.stop == "converged" and item.objective[-1] < item.objective[0]


def test_training_on_stationary_points_improves_the_result_of_descent(train):
    def result(folder):
        prior = {"type": "energy", "weights": f"{folder}/weights.safetensors"}
        return pnpkit.solve(data={"images": picture(32), "noise": 0.1}, operator=NOISY["operator"], prior=prior)[0]

    train("first", network=ENERGY, steps=1, learning_rate=1e-6)
    assert (
        train("second", network=None, start="first/weights.safetensors", task=TASK, steps=60, learning_rate=0.02)[0]
        == 0
    )
    assert result("second").psnr > result("first").psnr + 1


def test_the_pool_of_searches_resumes_as_if_unbroken(train, monkeypatch):
    keys = {"network": ENERGY, "task": TASK, "teacher": {"weights": "learned"}, "validate_every": 3}
    train("whole", **keys)
    step, calls = Optimiser.step, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Optimiser, "step", interrupted)
    assert train("broken", **keys)[0] == 130 and not Path("broken/weights.safetensors").exists()
    assert "going on from step 3" in train("broken", **keys)[1] and same_weights("whole", "broken")
    train("untaught", **keys | {"teacher": None})
    assert not same_weights("whole", "untaught")


def test_an_energy_takes_over_the_weights_of_a_unet(train):
    train("unet")
    train("energy", network=ENERGY, start="unet/weights.safetensors", steps=1, learning_rate=1e-9)
    unet, energy = (load_file(f"{folder}/weights.safetensors") for folder in ("unet", "energy"))
    assert all(torch.allclose(energy[name], weight, atol=1e-6) for name, weight in unet.items())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"task": TASK}, "set network: energy"),
        ({"network": ENERGY, "start": "learned"}, "its own widths and blocks"),
        ({"network": ENERGY, "task": TASK | {"problems": [{"operator": "parallel_mri"}]}}, "known operators on real"),
        ({"teacher": {"weights": "certified"}}, "cannot teach"),
        ({"teacher": {}, "task": {"type": "unroll", "operator": "blur"}}, "takes no teacher"),
        ({"task": {"type": "unroll", "operator": "blur", "solver": "descent"}}, "the task stationary"),
    ],
)
def test_what_does_not_fit_together_is_refused(train, keys, message):
    status, output = train(**keys)
    assert status == 2 and message in output
