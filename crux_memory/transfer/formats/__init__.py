"""Other programs' files. Each format has a module, which reads it as a stream of `Said`."""
