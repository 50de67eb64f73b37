"""The "blocked" placement: the driver runs a model, and the executors do all work on entries."""
