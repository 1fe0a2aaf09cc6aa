# The bundled weights `kernel`: a denoiser for blur kernels, scaled to a peak of 1.
version: 1
data: {simulated: kernels, patch: 27}
network: {type: unet, widths: [32, 48], blocks: 2}
task: {type: denoise, sigma: [0.005, 0.3]}
steps: 12000
batch: 16
validate_every: 1000
precision: float16
