"""The names in a job's output folder, which the job writes and the report reads."""

RESULT, TABLE, REPORT, RECORD = "result.zarr", "specimens.csv", "report.html", "job.json"
COHORT = "cohort"  # the group of the aligned cohort
