# The bundled prior `certified`.
version: 1
data: {images: ../../data/images/bsd400, held_out: 10, patch: 48, zoom: 2}
network: {type: averaged, width: 16, depth: 16, theta: 0.5}
task: {type: denoise, sigma: [0.06, 0.13]}
steps: 7000
batch: 48
learning_rate: 0.04
validate_every: 1750
