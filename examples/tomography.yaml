# Thirty noisy views. For a real scan, write data: {measurements: FILE}.
data: {sample: phantom, grey: true, noise: 0.2}
operator: {type: tomography, angles: 30}
prior: {type: wavelet, threshold: 0.02}
solver: {tol: 1e-3}
