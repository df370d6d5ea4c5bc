# The main job, on a simulated cohort: a distance matrix, and groups by two methods.
input: {simulate: {n: 3000, clusters: 3}}
output: results/demo
seed: 0
analyses:
  distances: {metric: fisher-rao}
  kmeans: {clusters: 3}
  type2: {analysis: kmeans, clusters: 3, algorithm: type2}
