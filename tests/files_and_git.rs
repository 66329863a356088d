//! Interruptions, links, odd names, and the kinds of clone that git can make.
#![cfg(unix)]

mod sandbox;

use sandbox::{ORDERS, Sandbox};
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

/// Sends a signal to a `fix` that has begun to write many models, and gives the project.
fn interrupted(signal: &str, arguments: &[&str], is_ready: impl Fn(&Sandbox) -> bool) -> Sandbox {
    let names: Vec<String> = (0..300).map(|number| format!("models/m{number:03}.sql")).collect();
    let shop = Sandbox::with_models(&names.iter().map(String::as_str).collect::<Vec<_>>());
    shop.commit();
    let mut fix = shop.command(".", arguments).stderr(Stdio::null()).spawn().unwrap();
    while fix.try_wait().unwrap().is_none() {
        if is_ready(&shop) {
            Command::new("sh").args(["-c", &format!("kill -{signal} {}", fix.id())]).status().unwrap();
            break;
        }
    }
    fix.wait().unwrap();
    shop
}

fn staged_files(shop: &Sandbox) -> usize {
    let entries = std::fs::read_dir(shop.path("models")).unwrap().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(".dbt-idem-")).count()
}

#[test]
fn an_interrupted_fix_leaves_no_temporary_file() {
    let shop = interrupted("TERM", &["fix"], |shop| staged_files(shop) > 0);
    assert_eq!(staged_files(&shop), 0);
    shop.run(&["check"]).exits(0);
}

#[test]
fn the_next_fix_removes_what_a_killed_one_left() {
    let shop = Sandbox::with_models(&["models/a.sql", "models/.dbt-idem-x7Yq2k", "models/.dbt-idem-notes.md"]);
    shop.run(&["fix"]).exits(0);
    assert!(!shop.path("models/.dbt-idem-x7Yq2k").exists() && shop.path("models/.dbt-idem-notes.md").exists());
}

#[test]
fn a_killed_commit_is_made_whole_by_the_next_run() {
    let has_begun = |shop: &Sandbox| std::fs::read_to_string(shop.path("models/m000.sql")).unwrap() != ORDERS;
    let shop = interrupted("KILL", &["fix", "--commit"], has_begun);
    // Its `git` may outlive it.
    while shop.path(".git/index.lock").exists() {}
    shop.run(&["fix", "--commit"]).exits(0);
    assert_eq!(shop.git("status --porcelain"), "");
    assert_eq!(shop.git("diff --name-only HEAD~1").lines().count(), 300);
}

#[test]
fn a_commit_that_could_not_land_is_made_anew_with_its_new_files() {
    let shop = Sandbox::with_models(&["models/a.sql"]);
    shop.write("models/lines.sql", ORDERS.replace("'id'", "['id', 'amount']"));
    shop.commit();
    let lock = format!(".git/{}.lock", shop.git("symbolic-ref HEAD").trim());
    shop.write(&lock, "");
    assert!(shop.run(&["fix", "--commit", "--unsafe-fixes"]).exits(2).stderr.contains("run this again"));
    let written = shop.files();
    std::fs::remove_file(shop.path(&lock)).unwrap();
    assert!(shop.run(&["fix", "--commit", "--unsafe-fixes"]).exits(0).stderr.contains("was cut short"));
    assert_eq!((shop.files(), shop.git("status --porcelain")), (written, String::new()));
    assert!(shop.git("diff --name-only --diff-filter=A HEAD~1").contains("macros/"));
}

#[test]
fn sparse_and_split_indexes_work() {
    for setup in ["sparse-checkout set --sparse-index models/x", "update-index --split-index"] {
        let shop = Sandbox::with_models(&["models/x/a.sql", "models/y/b.sql"]);
        shop.commit();
        shop.git(setup);
        assert!(shop.run(&["check", "--changed-since", "HEAD"]).exits(0).stderr.contains("No model is affected"));
        shop.run(&["fix", "models/x", "--commit"]).exits(0);
        assert_eq!(shop.git("diff --name-only HEAD~1 HEAD") + &shop.git("status --porcelain"), "models/x/a.sql\n");
        assert_eq!(shop.run(&["check", "--changed-since", "HEAD~1", "--format", "json"]).models().len(), 1);
    }
}

#[test]
fn partial_clones_work() {
    for filter in ["blob:none", "tree:0"] {
        let origin = Sandbox::with_models(&["models/a.sql"]);
        let advance = |mark: &str| {
            origin.write("models/a.sql", format!("{ORDERS}-- {mark}\n"));
            origin.commit();
        };
        ["one", "two"].into_iter().for_each(advance);
        origin.git("config uploadpack.allowFilter true");
        let clone = Sandbox::new([]);
        std::fs::remove_dir_all(clone.path(".git")).unwrap();
        clone.git(&format!("clone --quiet --filter={filter} file://{} .", origin.path("").display()));
        clone.git("config user.name Test");
        clone.git("config user.email test@example.com");
        advance("three");
        assert!(
            clone
                .run(&["suggest", "--dry-run", "--all", "--changed-since", "HEAD~1"])
                .exits(0)
                .stdout
                .contains("a.sql")
        );
        clone.run(&["migrate", "--push"]).exits(0);
        let fixed = origin.git("show dbt-idem/models:models/a.sql");
        assert!(fixed.contains("-- three") && fixed.contains("row_number"), "{fixed}");
    }
}

#[test]
fn a_branch_named_like_the_tool_is_named_with_the_way_out() {
    let shop = Sandbox::with_models(&["models/a.sql"]);
    shop.commit();
    shop.git("branch dbt-idem");
    assert!(shop.run(&["migrate"]).exits(2).stderr.contains("git branch -m dbt-idem "));
}

#[test]
fn a_file_with_two_links_is_edited_once_and_only_for_both() {
    let shop = Sandbox::with_models(&["lib/orders.sql"]);
    std::fs::create_dir(shop.path("models")).unwrap();
    ["models/a.sql", "models/b.sql"].iter().for_each(|link| symlink("../lib/orders.sql", shop.path(link)).unwrap());
    shop.commit();
    shop.run(&["fix", "--exclude", "b"]).exits(0);
    assert!(shop.run(&["check", "--select", "a"]).exits(1).stdout.contains("`models/b.sql` is the same file"));
    assert_eq!(shop.git("status --porcelain"), "");
    assert_eq!(shop.run(&["fix", "--dry-run"]).exits(0).stdout.matches("diff --git").count(), 1);
    shop.run(&["fix", "--commit"]).exits(0);
    assert_eq!(shop.git("diff --name-only HEAD~1"), "lib/orders.sql\n");
    shop.run(&["check"]).exits(0);
}

#[test]
fn a_name_is_never_a_command() {
    let shop = Sandbox::with_models(&["models/a\n::error::x ##[error]y.sql", "models/old orders+; rm.sql"]);
    shop.commit();
    for command in ["check", "check --format concise", "check --format github", "explain path:models", "fix -v"] {
        let ran = shop.run(&command.split(' ').collect::<Vec<_>>());
        let printed = ran.stdout + &ran.stderr;
        let is_ours = |line: &&str| line.contains(",title=dbt-idem (");
        let is_command = |line: &&str| line.trim_start().starts_with("::") || line.contains("##[");
        assert_eq!(printed.lines().filter(|line| !is_ours(line)).find(is_command), None, "{command}");
        assert!(!command.starts_with("explain") || printed.contains("--select 'old?orders???rm'"), "{printed}");
    }
}

#[test]
fn a_formatter_does_not_outlive_an_interruption_to_write_its_draft_again() {
    let shop = Sandbox::with_models(&["models/orders.sql"]);
    shop.write("slow.sh", "text=$(cat \"$1\"); kill -TERM $PPID; sleep 1; echo \"$text\" > \"$1\"; touch ended");
    shop.run(&["fix", "--format-with", "sh slow.sh"]);
    assert!(shop.path("ended").exists());
    assert_eq!(staged_files(&shop), 0);
}
