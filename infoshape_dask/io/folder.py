"""The names in a job's output folder."""

RESULT, TABLE, REPORT, RECORD = "result.zarr", "specimens.csv", "report.html", "job.json"
COHORT = "cohort"  # the group of the aligned cohort
DATE = "{date}"  # in the folder's own name: the day of the job's first attempt
HIDDEN = ".infoshape"  # what only the job itself reads
