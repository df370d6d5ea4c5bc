# The job that the CronJob runs. On a night when the input has not changed, it writes nothing.
input: s3://example-bucket/landmarks/
output: s3://example-bucket/results/{date}
keep: 30
analyses:
  cluster: {}
