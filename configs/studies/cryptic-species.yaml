# Do these wings hide more than one species? Each insect gave two, with ids such as A017_L and A017_R.
input: wings.tps
output: results/cryptic-species
read: {metadata: wings.csv}   # the columns specimen, sex and site
align: {missing: estimate}    # torn wings are filled in, and left wings reflected
analyses:
  check: {}
  average: {by: insect, pattern: '(?P<insect>.+)_[LR]$'}
  adjust: {covariates: [log(centroid_size), sex]}
  cluster: {}                 # chooses the number of groups
  validate: {labels: site}    # are they stable, and are they just the sites?
  pca: {}
