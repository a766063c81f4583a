"""What every stage runs on: arrays, threads, processes, compiling and progress."""
