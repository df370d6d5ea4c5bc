# Does glaucoma change the optic nerve head, and where? Each patient has one affected eye and one healthy eye.
input: nerves.csv
output: results/glaucoma
read: {metadata: patients.csv}   # the columns specimen, patient, eye (affected or healthy), age and sex
analyses:
  anova: {formula: age + sex + eye, individuals: patient}
