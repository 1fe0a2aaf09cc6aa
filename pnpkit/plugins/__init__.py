"""The built-in operators, priors and fidelities. Each package lists its configs without importing torch."""
