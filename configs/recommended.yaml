# The recommended method chooses the number of groups; `validate` then says how far to trust them.
# For your own specimens: infoshape run configs/recommended.yaml --set input=wings.tps --set analyses.validate.labels=null
input: {simulate: {n: 400, clusters: 4}}
output: results/recommended
analyses:
  cluster: {}
  validate: {clustering: cluster, labels: group}
  pca: {}
