"""The report of a finished job, and the figures that it shares with `isd.plot`."""
