# A photograph, reconstructed from 30% of its Fourier coefficients by a network that is proved to converge.
data: {sample: camera}
operator: {type: mri, ratio: 0.3}
prior: energy
checks: [adjoint, descent, fixed_points]
budget: 0.2
