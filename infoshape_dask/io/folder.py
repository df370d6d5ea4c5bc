"""The names in a job's output folder."""

RESULT, TABLE, REPORT, RECORD = "result.zarr", "specimens.csv", "report.html", "job.json"
COHORT = "cohort"  # the group of the aligned cohort
