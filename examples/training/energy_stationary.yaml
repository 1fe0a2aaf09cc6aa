# The second stage of the bundled prior `energy`: the result of energy_denoiser.yaml, trained on its own stationary points.
version: 1
data: {images: ../../data/images/bsd400, held_out: 10, patch: 64, zoom: 2}
start: ../../out/energy_denoiser/weights.safetensors
teacher: {weights: learned, share: 0.8}
task:
  type: stationary
  problems:
    - {operator: {type: block_cs, ratio: 0.1, block: 32}}
    - {operator: {type: blur, sigma: 0.9}, noise: [0.004, 0.03], share: 0.5}
    - {operator: {type: inpainting, ratio: 1}, noise: [0.04, 0.12]}
    - {operator: {type: mri, ratio: 0.18}}
    - {operator: {type: block_cs, ratio: 0.3, block: 32}, noise: [0, 0.004]}
    - {operator: {type: blur, sigma: 1.8}, noise: [0.004, 0.02], share: 0.5}
    - {operator: {type: inpainting, ratio: 1}, noise: [0.07, 0.16]}
    - {operator: {type: mri, ratio: 0.35, pattern: cartesian}, noise: [0, 0.02]}
    - {operator: {type: inpainting, ratio: 0.3}, noise: [0, 0.02]}
steps: 5000
batch: 6
learning_rate: 0.001
arithmetic: bfloat16
validate_every: 5000
precision: float16
