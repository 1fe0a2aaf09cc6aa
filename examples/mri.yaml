# Eight simulated coils and a third of the lines. For real k-space, write data: {measurements: FILE}.
data: {sample: phantom, grey: true, noise: 0.005}
operator: {type: parallel_mri, coils: 8, pattern: cartesian, ratio: 0.33}
prior: {type: tv, weight: 0.003}
