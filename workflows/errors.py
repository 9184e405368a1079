"""The one failure that workflows expect."""


class ScanError(Exception):
    """This scan cannot be used. The message gives the cause and, where there is one, the remedy."""
