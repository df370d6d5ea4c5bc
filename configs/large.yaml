# A cohort that need not fit in memory, on worker processes. Try --set input.simulate.n=5000000 --dry-run.
input: {simulate: {n: 50000, clusters: 5}}
output: results/large
analyses:
  kmeans: {clusters: 5}
execution: {cluster: local, workers: 2, threads: 1, memory: 1GB}
