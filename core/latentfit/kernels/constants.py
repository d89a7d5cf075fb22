"""Numbers that a plain model and its kernel share. Importing them does not load numba."""

# A Beta belief's least weight, and the most that its two weights add up to.
FLOOR = 1.01
CAP = 30.0

# How hard it is for n-state to create a state when 1, 2, ... exist.
DIFFICULTY = (
    1.0, 2.7178, 7.2931, 15.0321, 26.8599, 46.3074, 67.4356, 87.0547, 122.3690, 153.2690, 204.7690,
)  # fmt: skip
MAX_STATES = len(DIFFICULTY)

# A learner over all cues whose value passes this has diverged.
LARGEST_VALUE = 1000.0

# Under the anchored response, a smaller prediction error does not tell how much was corrected.
LEAST_ERROR = 1e-6
