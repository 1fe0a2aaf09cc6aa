# BC-PnP, PnP with plain gradient steps on the kernel, PnP with the pre-estimated kernel, and the oracle.
data: {images: ../../data/images/set11, noise: 0.01, crop: 160}
operator: {type: blind_blur, kernel: {file: ../../data/operators/kernels_12.mat, index: 5}}
sweep:
  method:
    - {}
    - {prior.kernel: identity}
    - {solver.hold: [kernel]}
    - {operator.type: blur, solver: pnp_pgm}
