"""The blur curriculum: its schedule, its blur, and the callback that steers a tf.data map."""
