"""The model behind `cluster` and `classify`: whole shapes, in groups that share one covariance."""
