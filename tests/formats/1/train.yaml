version: 1
data: {simulated: kernels, patch: 8, held_out: 1}
network: {type: unet, widths: [2], blocks: 1}
steps: 2
batch: 1
