# The bundled prior `energy`: the mean of the result of energy_stationary.yaml and its refit to sparser masks and smoother crops.
version: 1
data: {images: ../../data/images/bsd400, held_out: 10, patch: 64, zoom: 3}
start: ../../out/energy_stationary/weights.safetensors
kept: 0.5
teacher: {weights: learned, share: 0.8}
task:
  type: stationary
  problems:
    - {operator: {type: block_cs, ratio: 0.1, block: 32}}
    - {operator: {type: inpainting, ratio: 1}, noise: [0.04, 0.12]}
    - {operator: {type: mri, ratio: 0.11}}
    - {operator: {type: blur, sigma: 1.3}, noise: [0.004, 0.03], share: 0.5}
    - {operator: {type: block_cs, ratio: 0.3, block: 32}, noise: [0, 0.004]}
    - {operator: {type: inpainting, ratio: 1}, noise: [0.07, 0.16]}
    - {operator: {type: mri, ratio: 0.16}, noise: [0, 0.002]}
    - {operator: {type: mri, ratio: 0.35, pattern: cartesian}, noise: [0, 0.02]}
    - {operator: {type: inpainting, ratio: 0.3}, noise: [0, 0.02]}
steps: 7000
batch: 6
learning_rate: 0.001
arithmetic: bfloat16
validate_every: 3500
precision: float16
