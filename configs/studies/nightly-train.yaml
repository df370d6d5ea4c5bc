# Run once, and again whenever the reference collection grows: learn the known species.
input: reference.tps
output: models/wings
read: {metadata: reference.csv}   # the columns specimen, species and insect
align: {missing: estimate}
analyses:
  adjust: {covariates: log(centroid_size), within: species}
  classify: {labels: species, individuals: insect}   # an insect's two wings share a fold
