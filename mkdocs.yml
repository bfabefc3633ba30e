site_name: coterie
site_dir: build/manual
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Contents: index.md
  - Getting started:
      - A first clustering: tutorial.md
      - Which algorithm: choosing.md
      - Command line: command-line.md
      - Tables: tables.md
  - Recipes:
      - Segments: segments.md
      - Texts: embeddings.md
      - Train, explain, deploy: deploying.md
      - Near-duplicates: duplicates.md
      - Judging a clustering: judging.md
      - Reports and plots: reports.md
      - Many groups: batches.md
      - Large data: scaling-out.md
      - Speeding up a script: accel.md
      - Inside other libraries: hosts.md
  - Methods:
      - Automatic clustering: automatic.md
      - k-means, medoids and mixtures: kmeans.md
      - Density: density.md
      - Hierarchies, consensus and biclusters: hierarchies.md
      - Neighbors, graphs and maps: graphs.md
      - SVMs and linear models: svm.md
      - Trees: trees.md
  - Reference:
      - API: api.md
      - Differences from scikit-learn: differences.md
      - Input, threads and limits: input.md
      - Distances: distances.md
      - Saving models: saving.md
      - A backend for other libraries: backend.md
      - Quality: quality.md
      - Performance: performance.md
  - Contributing:
      - Architecture: architecture.md
      - Engines: engines.md
      - Rules and formats: methods.md
      - Adding a kernel: adding-a-kernel.md
      - Platforms and packages: platforms.md
