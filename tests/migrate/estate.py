"""A repository of models in several folders, to migrate."""

from ci.checkout import FIXABLE, MACRO, NULLABLE_KEY, THROUGH_MACRO, UNFIXABLE, Checkout, git

TWO_FOLDERS = {"models/a/one.sql": FIXABLE, "models/a/two.sql": FIXABLE, "models/b/three.sql": FIXABLE}
MIXED = {
    **TWO_FOLDERS,
    "models/a/appends.sql": UNFIXABLE,
    # With a type, the model that appends gets a floor.
    "models/a/types.yml": "models: [{name: appends, columns: [{name: updated_at, data_type: timestamp}]}]\n",
    "models/a/keyed_a.sql": NULLABLE_KEY,
    "models/b/keyed_b.sql": NULLABLE_KEY,
    "models/c/tied_c.sql": THROUGH_MACRO,
    "models/d/tied_d.sql": THROUGH_MACRO,
    "macros/recent.sql": MACRO,
    "models/report.sql": "select id from {{ ref('one') }}\n",
}


class Estate(Checkout):
    def migrate(self, *arguments, **options):
        return self.tool("migrate", *arguments, **options)

    def publish(self, url=None):
        """Pushes main to a remote, which by default is a new bare repository."""
        self.origin = self.root.with_name("origin.git")
        if url is None:
            git(self.root.parent, "init", "--bare", "--initial-branch=main", self.origin)
        self.git("remote", "add", "origin", url or self.origin)
        self.git("push", "--set-upstream", "origin", "main")
        return self

    def move_base(self, files):
        self.commit(files)
        self.git("push")

    def tips(self, remote=False):
        """By each branch's name after `dbt-idem/`."""
        lines = self.git("ls-remote", "--heads", "origin" if remote else ".", "dbt-idem/*").splitlines()
        return {line.split("dbt-idem/")[1]: line.split()[0] for line in lines}

    def batches(self):
        """The models of each branch, from the subjects of its commits."""
        subjects = lambda tip: self.git("log", "--reverse", "--format=%s", f"main..{tip}").splitlines()  # noqa: E731
        return {
            name: [subject.removeprefix("Make ").split()[0] for subject in subjects(tip)]
            for name, tip in self.tips().items()
        }

    def state(self):
        """All that is the user's own."""
        files = {
            path: path.read_bytes() for path in self.root.rglob("*") if path.is_file() and ".git" not in path.parts
        }
        return self.git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD"), self.git("ls-files", "--stage"), files
