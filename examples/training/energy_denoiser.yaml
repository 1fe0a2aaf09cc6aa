# The first stage of the bundled prior `energy`: the weights of `learned`, refitted so that I - grad E denoises.
version: 1
data: {images: ../../data/images/bsd400, held_out: 10, patch: 64, zoom: 2}
network: energy
start: learned
teacher: {weights: learned, share: 0.9}
task: {type: denoise, sigma: [0.01, 0.21]}
steps: 4000
batch: 6
learning_rate: 0.003
arithmetic: bfloat16
validate_every: 500
