"""Loss terms, the one solver, and the models built from them. No Spark."""
