# The bundled weights `ar_block_cs_10`: the artifact remover of Liu et al. 2021, eqs. 9-14.
version: 1
data: {images: ../../data/images/bsd400, held_out: 10, patch: 66, zoom: 2}
start: learned
task:
  type: unroll
  operator: {type: block_cs, ratio: 0.1}
  iterations: 90
  smoothness: 10
  sigma: 0.1
steps: 240
batch: 24
learning_rate: 0.004
validate_every: 60
precision: float16
