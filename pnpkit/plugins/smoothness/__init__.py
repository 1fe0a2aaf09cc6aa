"""The proof that an energy is smooth and bounded below, from a trace of the operations that compute it."""
