"""DiffuVST: the network predicts, a noise process says what to make of it, and the sampler runs the loop."""
