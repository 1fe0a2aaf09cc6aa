"""The numbers in the defaults that were fitted to pictures. `python -m pnpkit.defaults.fit` fits them again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    """`*_noise` is the share of the noise that is assumed where nothing is measured. `*_contrast` is the share of
    the image's contrast that is assumed on top of it, and `*_start` the share that the level starts from."""

    heavy_noise: float = 0.13
    """The share of the contrast from which noise counts as heavy."""
    heavy_margin: float = 0.15
    """By how much the level then exceeds the noise, which an iteration does not leave quite white."""
    drowning_noise: float = 3.0
    """The multiple of the contrast at which the denoiser does no better than the linear start."""
    enough_photons: float = 4.0
    """How many make the noise of their sum look Gaussian."""
    # For an averaged denoiser.
    averaged_noise: float = 0.6
    averaged_contrast: float = 0.05
    averaged_heavy_noise: float = 0.7
    # For any other, where the solver has a step of its own.
    stepped_noise: float = 0.35
    stepped_contrast: float = 0.02
    stepped_start: float = 0.5
    stepped_heavy_noise: float = 0.5
    # Where the schedule chooses the step too.
    free_noise: float = 0.7
    free_contrast: float = 0.02
    free_start: float = 0.7
    artifacts: float = 0.12
    """Their size as a share of the contrast, over lost / sqrt(coverage)."""
    most_artifacts: float = 0.35
    dither: float = 0.45
    # What makes that run short.
    hurry_noise: float = 0.03
    """The share of the contrast at which data are halfway between exact and noisy."""
    hurry_start: float = 1.15
    hurry_weight: float = 1.35
    """Factors on the first level and on the step."""
    hurry_bend: float = 0.8
    """How much sooner the level falls for exact data."""
    hurry_overshoot: float = 0.65
    hurry_leak: float = 0.14
    """What the dual variable loses in each iteration, for noisy data."""
    hole_loss: float = 0.35
    """The least share that counts as lost in exact data, if anything is."""
    hole_noise: float = 0.07
    """The share of the contrast at which noise halves that, since it then outweighs the holes."""
    colour_tilt: float = 0.2
    colour_tilt_noise: float = 0.03
    """The share of the contrast at which noise halves the tilt, since only an upright basis sets it apart."""
    # The linear start: pictures' spectrum is flat below the knee, in cycles per pixel.
    start_knee: float = 1 / 32
    start_peak: float = 50.0
    """That spectrum at frequency zero, over the variance."""
    # The noise estimate: the knee again, and the power of an eigenvalue that the signal falls with.
    quiet_knee: float = 1 / 12
    quiet_decay: float = 1.5
    quiet_share: float = 0.15
    """Of the measurements' dimensions: the quietest."""
    quiet_slope_share: float = 0.4
    """Those that show how the signal falls towards the quietest."""
    flat_share: float = 0.1
    """Of the places in an image: those that count as flat."""
    flat_detail: float = 0.3
    """The share of the usual detail that flat places have."""


FITTED = Constants()
