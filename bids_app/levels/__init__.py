"""The five jobs, one module each."""
