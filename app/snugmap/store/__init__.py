"""The cache: maps, their runs, attempts, jobs and the trials of evaluations."""
