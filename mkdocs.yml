site_name: keras-vac
site_description: Make a Keras image classifier hold up on bad pictures.
theme:
  name: readthedocs
markdown_extensions:
  - toc:
      permalink: true
      toc_depth: 3
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start: index.md
  - Guides:
      - harden.md
      - training.md
      - data.md
      - field.md
      - curriculum.md
      - transformers.md
      - evaluation.md
      - serving.md
      - extending.md
  - Reference:
      - api.md
      - commands.md
      - models.md
      - corruptions.md
      - report.md
      - papers.md
      - development.md
  - Studies:
      - photographs.md
      - results.md
      - speed.md
