# Thirty golden-angle spokes and four coils. For real k-space, write data: {measurements: FILE} and give trajectory.
data: {sample: camera, crop: 96, noise: 0.01}
operator: {type: noncartesian_mri, spokes: 30, coils: 4}
prior: {type: wavelet, threshold: 0.01}
solver: {tol: 1e-3}
