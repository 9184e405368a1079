"""The `evaluate` level: what to run, running it, and scoring what it stored."""
