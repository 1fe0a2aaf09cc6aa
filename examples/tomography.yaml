# Thirty views, through deepinv's physics.
data: {sample: phantom, grey: true}
operator: {type: deepinv, name: Tomography, args: {angles: 30}}
prior: {type: tv, weight: 0.0003}
solver: {tol: 1e-4}
