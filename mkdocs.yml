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
  - Get started:
      - Tutorial: index.md
      - Whole studies: studies.md
      - Coming from geomorph: geomorph.md
  - Bring your data:
      - Read landmark files: formats.md
      - Use outlines, masks and meshes: outlines.md
      - Align, and catch mistakes: alignment.md
  - Ask a question:
      - Find groups: methods.md
      - Build a tree: hierarchical.md
      - Check a clustering: validation.md
      - Identify specimens: classifying.md
      - Test a difference: statistics.md
      - Follow a change of shape: geodesics.md
      - Explore and draw: report.md
  - Run it anywhere:
      - Write a job: jobs.md
      - Stop and resume: resuming.md
      - Run every night: nightly.md
      - Run under Slurm: slurm.md
      - Run in the cloud: cloud.md
      - Submit from Python: submitting.md
  - Look up:
      - Job file: reference.md
      - API: api.md
      - Mathematics: mathematics.md
      - How well groups are found: recovery.md
      - Performance: performance.md
      - Limits: limits.md
      - Architecture: architecture.md
