site_name: gluon-models
site_description: The MXNet Gluon model zoo for industrial and traffic vision
site_dir: build/site
use_directory_urls: false  # The site also opens from the file system.
hooks: [docs/mkdocs_hooks.py]
watch: [gluon_models, README.md, README.zh.md, CHANGELOG.md, CONTRIBUTING.md]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # The same anchors as GitHub.

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            filters: ["!^_", "^__call__$", "^__getitem__$"]
            heading_level: 3
            inherited_members: [InitModel, LoadModel, read_image, train, predict]  # Those of the Ctu classes.
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_overloads: false
            show_root_heading: true
            show_source: false

# Paths are relative to the repository root: see docs/mkdocs_hooks.py.
nav:
  - Home: README.md
  - 中文: README.zh.md
  - docs/from_gluoncv.md
  - Train:
      - docs/data.md
      - docs/training.md
      - docs/detector.md
      - docs/models.md
      - docs/gluon.md
      - docs/ctu.md
  - Evaluate:
      - docs/evaluation.md
      - docs/audit.md
  - Run:
      - docs/prediction.md
      - docs/watch.md
      - docs/allow_list.md
      - docs/cameras.md
      - docs/serve.md
      - docs/deploy.md
  - Applications:
      - docs/coco.md
      - docs/plates.md
      - docs/containers.md
      - docs/lanes.md
  - Reference:
      - docs/api.md
      - docs/cli.md
      - docs/benchmarks.md
      - CHANGELOG.md
  - Develop:
      - docs/architecture.md
      - CONTRIBUTING.md

not_in_nav: /gluon_models/pretrained/
