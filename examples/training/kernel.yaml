# The bundled weights `kernel`: a denoiser for blur kernels, scaled to a peak of 1.
version: 1
data: {simulated: kernels, patch: 27}
network: {type: unet, widths: [16, 32], blocks: 1}
task: {type: denoise, sigma: [0.002, 0.2]}
steps: 2500
batch: 8
validate_every: 500
