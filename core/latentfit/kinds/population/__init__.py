"""Population fits: effects on every parameter, estimated together with the people."""
