# One cohort under several geometries. Each clustering becomes a column of specimens.csv.
input: {simulate: {n: 300, clusters: 3, landmarks: 12, dim: 3}}
output: results/metrics
seed: 1
analyses:
  fisher_rao: {analysis: kmeans, clusters: 3}
  wasserstein: {analysis: kmeans, clusters: 3, metric: wasserstein, algorithm: type2}
  tree: {analysis: hierarchical, clusters: 3, metric: procrustes, linkage: average}
  silhouette: {labels: tree}
