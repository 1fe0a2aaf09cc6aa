# The bundled weights `coils`: a denoiser for the real or imaginary part of a coil map, at a side of about 48.
version: 1
data: {simulated: coils, patch: 48}
network: {type: unet, widths: [16, 24, 32], blocks: 1}
task: {type: denoise, sigma: [0.002, 0.15]}
steps: 2500
batch: 6
validate_every: 500
