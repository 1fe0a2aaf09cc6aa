# The bundled network `unrolled`, with which the prior `learned` makes the default run.
# The bundled file was trained on evenly lit shakes, and on 40% Gaussians where this spec draws 15%, so the two differ.
version: 1
data: {images: ../../data/images/bsd400, held_out: 10, patch: 64, zoom: 3}
start: learned
kept: 0.2
task:
  type: schedule
  problems:
    - {operator: {type: block_cs, ratio: 0.1, block: 32}}
    - {operator: {type: block_cs, ratio: 0.18, block: 32}, noise: [0, 0.03]}
    - {operator: {type: block_cs, ratio: 0.3, block: 32}}
    - {operator: {type: block_cs, ratio: 0.5, block: 16}, noise: [0, 0.006]}
    - {operator: {type: mri, ratio: 0.14}}
    - {operator: {type: mri, ratio: 0.22}, noise: [0, 0.002]}
    - {operator: {type: mri, ratio: 0.3}, noise: [0, 0.06]}
    - {operator: {type: mri, ratio: 0.4}}
    - {operator: {type: mri, ratio: 0.25, pattern: cartesian}, noise: [0, 0.015]}
    - {operator: {type: inpainting, ratio: 0.25}}
    - {operator: {type: inpainting, ratio: 0.7}, noise: [0, 0.15]}
    - {operator: {type: downsample, factor: 2, padding: circular}, noise: [0, 0.008]}
    - {operator: {type: downsample, factor: 4, filter: box, padding: circular}, noise: [0, 0.02]}
  blurs: [[0.001, 0.012], [0.005, 0.03], [0.02, 0.15]]
  iterations: [14, 24]
steps: 4400
batch: 4
learning_rate: 0.0012
arithmetic: bfloat16
validate_every: 2200
precision: float16
