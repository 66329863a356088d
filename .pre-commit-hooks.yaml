# Serial, since one run must see all the files: a fix can edit a macro that several models call.
# `--` parts the files from the values of --select and --exclude.
- id: dbt-idem-check
  name: dbt-idem check
  description: Report the incremental dbt models that are not idempotent
  entry: dbt-idem check --format concise
  args: ["--"]
  language: rust
  files: (?i)\.(sql(\.(j2|jinja2?))?|ya?ml)$
  require_serial: true

- id: dbt-idem-fix
  name: dbt-idem fix
  description: Make incremental dbt models idempotent, where that is safe
  entry: dbt-idem fix
  args: ["--"]
  language: rust
  files: (?i)\.(sql(\.(j2|jinja2?))?|ya?ml)$
  require_serial: true
