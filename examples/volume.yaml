# A stack of fluorescent beads and filaments, blurred in depth too, and counted photon by photon.
data: {sample: beads, crop: 32}
operator: &microscope {type: blur, sigma: [1.5, 0.8, 0.8]}
fidelity: {type: poisson, photons: 300, background: 5}
checks: [adjoint, operator_norm, gradient]
# With this axis, `pnpkit sweep --all` tries every prior and solver on the whole stack.
sweep: {operator: [*microscope]}
