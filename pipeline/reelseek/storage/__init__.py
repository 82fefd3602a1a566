"""Read and write bytes, on a local disk or in an object store. Failures are raised as OSError."""
