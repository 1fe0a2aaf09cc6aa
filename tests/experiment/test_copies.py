"""Which images count as one picture."""

import itertools

import torch
from torch.nn.functional import interpolate

from pnpkit.experiment.copies import Likeness, Picture
from pnpkit.experiment.phantom import beads_and_filaments
from tests.helpers import picture, tiles


def likeness(first, second):
    (found,) = {Picture(a).likeness(Picture(b)) for a, b in ((first, second), (second, first))}
    return found


def stack(seed):
    return torch.from_numpy(beads_and_filaments((12, 24, 24), seed))[:, None]


def test_the_resized_middle_of_a_picture_is_a_copy():
    wide = picture(64, 96)[None]
    square = interpolate(wide[..., 16:80], 44, mode="bilinear", antialias=True)
    assert (likeness(wide, square), likeness(wide, square.mT)) == (Likeness.COPY, Likeness.TURNED)


def test_stacks_of_like_beads_are_no_copies():
    pairs = itertools.combinations([Picture(stack(seed)) for seed in range(12)], 2)
    assert max(a.likeness(b) for a, b in pairs) <= Likeness.SIMILAR


def test_a_part_of_a_stack_and_a_shared_slice_are_found():
    whole = tiles(8, 32)
    assert likeness(whole, whole[2:7, :, 1:27, 5:31]) == Likeness.COPY
    assert likeness(whole, torch.cat([tiles(3, 32, first=20), whole[1:2] / 2])) == Likeness.COPY
