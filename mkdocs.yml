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
  - Start: [index.md, choosing.md, glossary.md, course.md]
  - Tutorials: [tutorials/inventory.md, tutorials/maintenance.md, tutorials/treatment.md, tutorials/large.md, tutorials/env.md, tutorials/log.md, tutorials/game.md]
  - With a model: [models.md, large-models.md, files.md, solving.md, measures.md, constraints.md, time.md, robust.md, sensitivity.md, rules.md, hidden-states.md, migrating.md]
  - With a simulator: [learning.md, environments.md, agents.md, features.md, networks.md, policy-gradients.md, continuous-control.md, learned-models.md, search.md, continuous-states.md, bandits.md, comparing.md]
  - With a log: [logs.md, log-files.md, log-methods.md]
  - With a game: [games.md, self-play.md, tree-strap.md]
  - With a policy: [evaluating.md, plots.md, exporting.md]
  - More: [command-line.md, reference.md, extending.md, deep-agents.md, benchmarks.md, quality.md, architecture.md]
