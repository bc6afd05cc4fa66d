"""`Damage` for a whole batch in `keras.ops`, so that it can run in a compiled training step.

Each operation has the name and the statistics of its twin in `damage_operations`, but takes
(N, H, W, C) floats from 0 to 1, and an (N, 1, 1, 1) strength.
"""
