# How do these species' skulls differ, apart from size and sex? One 3D Slicer file for each skull.
input: skulls/
output: results/skulls
read: {metadata: skulls.csv}       # the columns specimen, species and sex
align:
  missing: estimate
  curves: sliders.csv              # the columns before, slide and after
  pairs: [[1, 2], [3, 4], [5, 6]]  # the other landmarks lie on the midline
analyses:
  check: {}
  adjust: {covariates: [log(centroid_size), sex], within: species}
  pca: {}
  classify: {labels: species}
  average: {by: species, variances: true}
  distances: {}                    # between the species, each with its own variances
