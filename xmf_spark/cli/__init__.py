"""The command line: options in, progress and an exit status out."""
