"""One family of jobs to a file. Each function marked `@job` is found by itself, and runs as FILE.FUNCTION."""
