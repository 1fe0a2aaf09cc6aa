# The bundled prior `learned`.
version: 1
data: {images: ../../data/images/bsd400, held_out: 10, patch: 72, zoom: 2}
network: {type: unet, widths: [64, 96], blocks: 2}
task: {type: denoise, sigma: [0.0018, 0.21]}
steps: 32000
batch: 6
learning_rate: 0.005
validate_every: 2000
precision: float16
