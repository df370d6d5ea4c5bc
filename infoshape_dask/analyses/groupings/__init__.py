"""What can be said of any division of a cohort into groups."""
