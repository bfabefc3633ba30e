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
      - Glossary: glossary.md
  - Recipes:
      - Segments that last: segments.md
      - Reports: reports.md
      - Train, explain, deploy: deploying.md
      - Places on a map: places.md
      - Many groups: batches.md
      - Embeddings: embeddings.md
      - Millions of rows: millions.md
      - Near-duplicates: duplicates.md
      - Molecules: molecules.md
      - Speeding up a script: accel.md
      - Inside other libraries:
          - Overview: hosts/index.md
          - scanpy: hosts/scanpy.md
          - BERTopic: hosts/bertopic.md
          - umap-learn and t-SNE: hosts/other-maps.md
          - Groups in Polars and Spark: hosts/groups.md
      - Scaling out: scaling-out.md
      - Judging a clustering: judging.md
  - Methods:
      - Automatic clustering: automatic.md
      - k-means: kmeans.md
      - Relatives of k-means: prototypes.md
      - Medoids: medoids.md
      - Mixtures: mixtures.md
      - Density: density.md
      - Hierarchies: hierarchies.md
      - Graphs: graphs.md
      - Maps: maps.md
      - Consensus and biclusters: consensus-and-biclusters.md
      - Neighbors: neighbors.md
      - SVMs and kernels: svm.md
      - Linear models: linear-models.md
      - Trees: trees.md
      - Learned metrics: metric-learning.md
  - Reference:
      - API: api.md
      - Which names are ours: names.md
      - Differences from scikit-learn: differences.md
      - Input, threads and limits: input.md
      - Distances: distances.md
      - Wide and sparse rows: wide.md
      - Gallery: gallery.md
      - Saving models: saving.md
      - A backend for other libraries: backend.md
      - Quality: quality.md
      - Performance: performance.md
  - Contributing:
      - Architecture: architecture.md
      - Adding a kernel: adding-a-kernel.md
      - Platforms and packages: platforms.md
