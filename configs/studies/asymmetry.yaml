# Are these wings asymmetric beyond digitising error? Both wings of each insect were digitised twice.
input: wings.tps
output: results/asymmetry
read: {metadata: wings.csv}   # the columns specimen, insect, side and site
analyses:
  asymmetry: {individuals: insect, side: side}
  anova: {formula: site * side, individuals: insect}   # does the directional asymmetry differ among sites?
