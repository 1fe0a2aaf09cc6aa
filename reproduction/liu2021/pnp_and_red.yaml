# PnP against RED, and the denoiser against the artifact remover that was trained from it: the paper's iterations.
data: ../../data/images/set11
operator: {type: block_cs, matrix: ../../data/operators/phi_0_10_1089.mat}
solver: {acceleration: nesterov, max_iter: 90}
sweep:
  prior: [{type: learned, sigma: 0.1}, {type: learned, weights: ar_block_cs_10}]
  solver.type: [pnp_pgm, sd_red]
