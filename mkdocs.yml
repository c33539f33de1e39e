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
          - how-to/install.md
          - how-to/django.md
          - how-to/migrating.md
      - Write an agent:
          - how-to/tools.md
          - how-to/celery-tasks.md
          - how-to/mcp.md
          - how-to/callbacks.md
          - how-to/people.md
          - how-to/secrets.md
          - how-to/files.md
          - how-to/hooks.md
      - Shape its work:
          - how-to/graphs.md
          - how-to/pipelines.md
          - how-to/planners.md
          - how-to/plan-act-reflect.md
      - Choose a model:
          - how-to/claude.md
          - how-to/providers.md
          - how-to/local-model.md
          - how-to/fallback.md
          - how-to/message-batches.md
          - how-to/adapters.md
      - Test:
          - how-to/testing.md
          - how-to/replay.md
      - Enqueue runs:
          - how-to/celery.md
          - how-to/schedule.md
          - how-to/batches.md
          - how-to/input-files.md
          - how-to/chat.md
          - how-to/steering.md
          - how-to/handoffs.md
          - how-to/frontends.md
          - how-to/webhooks.md
      - Control cost:
          - how-to/budgets.md
          - how-to/prices.md
          - how-to/rate-limits.md
          - how-to/usage.md
      - Look into a run:
          - how-to/troubleshooting.md
          - how-to/viewer.md
          - how-to/record.md
          - how-to/pausing.md
          - how-to/forks.md
      - Operate a fleet:
          - how-to/redis.md
          - how-to/deploy.md
          - how-to/security.md
          - how-to/safe-deploys.md
          - how-to/upgrading.md
          - how-to/archive.md
          - how-to/erasing.md
          - how-to/flower.md
          - how-to/traces.md
  - Explanation:
      - explanation/re-entry.md
      - explanation/reliability.md
      - explanation/failovers.md
      - explanation/fairness.md
      - explanation/values.md
      - explanation/workers.md
      - explanation/performance.md
      - explanation/architecture.md
  - Reference:
      - reference/glossary.md
      - reference/agents.md
      - reference/strategies.md
      - reference/context.md
      - reference/models.md
      - reference/client.md
      - reference/events.md
      - reference/errors.md
      - reference/cli.md
      - reference/worker-options.md
      - reference/http.md
      - reference/settings.md
      - reference/metrics.md
      - reference/doctor.md
      - reference/limits.md
      - Python API:
          - Public modules: reference/api.md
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
