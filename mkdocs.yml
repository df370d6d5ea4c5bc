site_name: infoshape-dask
site_description: Cluster large cohorts of landmark shapes
theme: {name: readthedocs, highlightjs: false}
hooks: [docs/hooks/reference.py]
exclude_docs: |
  hooks/
  images/*.py
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Tutorial: index.md
  - Data:
      - File formats: formats.md
      - Alignment and mistakes: alignment.md
  - Analyses:
      - Choosing a method: methods.md
      - Hierarchical clustering: hierarchical.md
      - Validation, neighbours, PCA: validation.md
      - Geodesics and warps: geodesics.md
      - Three studies: studies.md
      - The report and figures: report.md
      - Mathematics: mathematics.md
  - Running:
      - Jobs and commands: jobs.md
      - Stopping and resuming: resuming.md
      - Slurm: slurm.md
      - Scheduled cloud jobs: cloud.md
      - Submitting from Python: submitting.md
  - Reference:
      - Job file: reference.md
      - API: api.md
      - Recovering real groups: recovery.md
      - Performance: performance.md
      - Limits: limits.md
      - Architecture: architecture.md
