site_name: Sterling
use_directory_urls: false
exclude_docs: "*.py"
hooks: [docs/hooks.py]
validation: { omitted_files: warn, anchors: warn }
theme: { name: readthedocs, highlightjs: false }
markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
extra_css: [site.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            inherited_members: true
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            filters: ["!^_", "!^(of|build|start|from_draft|draft)$"]
nav:
  - index.md
  - Tutorials: [tutorials/inventory.md, tutorials/maintenance.md, tutorials/treatment.md, tutorials/env.md, tutorials/log.md, tutorials/large.md, tutorials/game.md, course.md]
  - Models: [models.md, large-models.md, files.md, solving.md, robust.md, measures.md, constraints.md, time.md, hidden-states.md, continuous-states.md, migrating.md]
  - Simulators:
      - learning.md
      - environments.md
      - agents.md
      - features.md
      - networks.md
      - policy-gradients.md
      - continuous-control.md
      - exporting.md
      - learned-models.md
      - search.md
      - games.md
      - self-play.md
      - tree-strap.md
      - bandits.md
  - Evidence: [logs.md, log-files.md, log-methods.md, evaluating.md, rules.md, sensitivity.md, comparing.md]
  - More: [command-line.md, reference.md, extending.md, deep-agents.md, benchmarks.md, quality.md, architecture.md]
