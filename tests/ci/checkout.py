"""A dbt project in a git repository, and models to put in it."""

import os
import subprocess

CONFIG = "{{ config(materialized='incremental', unique_key='id', incremental_strategy='merge') }}\n"
QUERY = "select\n    id,\n    amount,\n    updated_at\nfrom {{ source('raw', 'events') }}\n"
FILTER = "{% if is_incremental() %}\nwhere updated_at > (select max(updated_at) from {{ this }})\n{% endif %}\n"

FIXABLE = CONFIG + "\n" + QUERY + FILTER
UNFIXABLE = "{{ config(materialized='incremental') }}\n" + QUERY + FILTER
BROKEN = CONFIG + "select (( from\n"
VIEW = "select 1 as id\n"
NULLABLE_KEY = (
    "{{ config(materialized='incremental', unique_key=['id', 'kind'], incremental_strategy='merge') }}\n"
    "select id, nullif(kind, '') as kind, updated_at\nfrom {{ source('raw', 'events') }}\n" + FILTER
)
THROUGH_MACRO = CONFIG + QUERY + "{{ recent() }}\n"
MACRO = "{% macro recent() %}\n" + FILTER + "{% endmacro %}\n"

# No setting of the machine's git, and no sign of the CI that runs the tests.
ISOLATED = {
    **{name: "" for name in os.environ if name.startswith(("GITHUB_", "GITLAB_", "GITEA_", "GH_", "CI_", "FORGEJO_"))},
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@example.com" for role in ("AUTHOR", "COMMITTER")},
}


def git(folder, *arguments):
    done = subprocess.run(["git", *map(str, arguments)], cwd=folder, env=os.environ | ISOLATED, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


class Checkout:
    def __init__(self, root, tool, files=None, project="."):
        self.root, self.run_tool = root, tool
        root.mkdir(parents=True)
        self.git("init", "--initial-branch=main")
        settings = {f"{project}/dbt_project.yml": "name: shop\n", f"{project}/dbt-idem.yml": "warehouse: snowflake\n"}
        self.commit({**settings, f"{project}/models/plain.sql": VIEW, **(files or {})})

    def git(self, *arguments):
        return git(self.root, *arguments).strip()

    def write(self, files):
        """A text of None deletes the file."""
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_bytes(text.encode())

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "Change")

    def branch(self, files):
        self.git("switch", "--create", "change")
        self.commit(files)

    def tool(self, *arguments, status=0, env=None, cwd=None):
        return self.run_tool(*arguments, cwd=cwd or self.root, status=status, env=ISOLATED | (env or {}))

    def fixed(self, name):
        """The text that `fix` gives a file. The work tree stays as it was committed."""
        self.tool("fix", f"./{name}")
        text = self.read(name)
        self.git("reset", "--hard")
        self.git("clean", "-fd")
        return text
