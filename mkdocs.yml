site_name: agentq
site_description: Durable, distributed LLM agents on Celery and Redis
strict: true
# Links name files, so the site also works when it is opened from a folder.
use_directory_urls: false
hooks: [scripts/site/api.py, scripts/site/github.py]
watch: [README.md, agentq]
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      primary: teal
      toggle: {icon: material/weather-night, name: Use dark colours}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal
      toggle: {icon: material/weather-sunny, name: Use light colours}

markdown_extensions:
  - tables
  - toc:
      permalink: true
      # The anchors that GitHub gives, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
  - pymdownx.highlight:
      default_lang: python
  - pymdownx.superfences:
      custom_fences:
        - {name: mermaid, class: mermaid, format: !!python/name:pymdownx.superfences.fence_code_format }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [scripts/site/attributes.py]
            filters: ["!^_", "!^(of|model_config|model_post_init)$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_overloads: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
            docstring_section_style: list
            # Options that are given through Unpack are described under Args, but are not in the signature.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            line_length: 88

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to:
      - Set up:
          - install.md
          - django.md
          - migrating.md
      - Write an agent:
          - tools.md
          - celery-tasks.md
          - mcp.md
          - callbacks.md
          - people.md
          - secrets.md
          - files.md
          - hooks.md
      - Shape its work:
          - graphs.md
          - pipelines.md
          - planners.md
          - plan-act-reflect.md
      - Choose a model:
          - claude.md
          - providers.md
          - local-model.md
          - fallback.md
          - message-batches.md
          - adapters.md
      - Test:
          - testing.md
          - replay.md
      - Enqueue runs:
          - celery.md
          - schedule.md
          - batches.md
          - input-files.md
          - chat.md
          - frontends.md
          - webhooks.md
      - Control cost:
          - budgets.md
          - prices.md
          - rate-limits.md
          - usage.md
      - Look into a run:
          - troubleshooting.md
          - viewer.md
          - record.md
          - pausing.md
          - forks.md
      - Operate a fleet:
          - redis.md
          - deploy.md
          - security.md
          - safe-deploys.md
          - upgrading.md
          - archive.md
          - erasing.md
          - flower.md
          - traces.md
  - Explanation:
      - re-entry.md
      - reliability.md
      - failovers.md
      - fairness.md
      - values.md
      - workers.md
      - performance.md
      - architecture.md
  - Reference:
      - agents.md
      - strategies.md
      - context.md
      - models.md
      - client.md
      - events.md
      - errors.md
      - cli.md
      - worker-options.md
      - http.md
      - settings.md
      - metrics.md
      - doctor.md
      - limits.md
      - Python API:
          - Public modules: api.md
          - api/agents.md
          - api/tools.md
          - api/context.md
          - api/models.md
          - api/client.md
          - api/errors.md
          - api/strategies.md
          - api/nodes.md
          - api/events.md
          - api/testing.md
  - Contributing: CONTRIBUTING.md
