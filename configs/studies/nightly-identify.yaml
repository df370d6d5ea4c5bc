# Run every night: name the species of the wings that have come in.
input: incoming/
output: results/{date}
analyses:
  predict: {model: models/wings}   # estimates, reflects and adjusts as the model did
