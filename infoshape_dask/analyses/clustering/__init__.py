"""The methods that divide a cohort into groups, and what can be done with any of their results."""
