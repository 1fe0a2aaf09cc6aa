import pytest

import pnpkit
from tests.helpers import picture
from tests.train.helpers import TINY, card

MASK = {"type": "inpainting", "ratio": 0.5}
TASK = {"type": "schedule", "problems": [{"operator": MASK}], "blurs": [[0.01, 0.02]], "iterations": [3, 5]}


def test_training_through_the_run_improves_the_default_run(train):
    def result(folder):
        return pnpkit.solve(data=picture(32), operator=MASK, prior=f"{folder}/weights.safetensors")[0]

    train("first", network=TINY, steps=1, learning_rate=1e-6)
    keys = {"network": None, "start": "first/weights.safetensors", "task": TASK}
    assert train("second", **keys, steps=50, learning_rate=0.02)[0] == 0
    assert list(card("second")["training"]["history"][-1]["psnr"]) == ["problem 1", "problem 2"]
    assert result("second").psnr > result("first").psnr + 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"network": "averaged", "task": TASK}, "that of a unet"),
        ({"task": TASK | {"problems": [{"operator": "parallel_mri"}]}}, "no closed-form prox"),
        ({"task": TASK | {"problems": [{"operator": MASK | {"ratio": 1}}]}}, "use the task denoise"),
    ],
)
def test_what_has_no_such_run_is_refused(train, keys, message):
    status, text = train(**keys)
    assert status == 2 and message in " ".join(text.split())
