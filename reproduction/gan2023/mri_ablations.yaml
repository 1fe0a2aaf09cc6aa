# BC-PnP, PnP with plain gradient steps on the maps, PnP with the pre-estimated maps, and the oracle.
data: {images: "../../data/images/brain25/*_0[1-7].png", noise: 0.005}
operator: {type: blind_mri, coils: 8, pattern: cartesian, ratio: 0.167}
sweep:
  method:
    - {}
    - {prior.coils: identity}
    - {solver.hold: [coils]}
    - {operator.type: parallel_mri, solver: pnp_pgm}
