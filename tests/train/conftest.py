import json
from pathlib import Path

import pytest
from PIL import Image

from tests.helpers import picture
from tests.train.helpers import TINY


@pytest.fixture
def train(cli, tmp_path):
    (tmp_path / "pictures").mkdir()
    for index in range(6):
        pixels = (255 * picture(32, top=60 + 40 * index)[0]).byte().numpy()
        Image.fromarray(pixels).save(tmp_path / "pictures" / f"{index}.png")

    def run(out="out", **keys):
        spec = {"data": {"images": "pictures", "patch": 16}, "network": TINY, "steps": 6, "batch": 2} | keys
        Path("train.yaml").write_text(json.dumps({key: value for key, value in spec.items() if value is not None}))
        return cli("train", "train.yaml", "--out", out)

    return run
