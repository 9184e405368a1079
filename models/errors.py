"""The failures that models expect."""


class ModelError(Exception):
    """A model, a setting or a cohort cannot be used. The message says which, and why."""


class ModelNotFoundError(ModelError):
    """Nothing is at the place that was named."""
