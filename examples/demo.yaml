# A photograph, reconstructed from 30% of its Fourier coefficients.
version: 1
data: {sample: camera}
operator: {type: mri, ratio: 0.3}
prior: {type: tv, weight: 0.005}
solver: pnp_pgm
