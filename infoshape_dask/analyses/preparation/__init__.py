"""Making a cohort ready: alignment, adjustment, averaging and the search for mistakes."""
