//! Runs the cases in `golden/`, whose format `docs/testing.md` describes. `BLESS=1` rewrites their results.

mod sandbox;

use dbt_idem::plan::Rule;
use dbt_idem::project::Warehouse;
use rayon::prelude::*;
use sandbox::Sandbox;
use std::fmt::Write;
use std::path::{Path, PathBuf};

const RESULT: &str = "\n======== result\n";

struct Case {
    path: PathBuf,
    /// The part that is written by hand.
    given: String,
    result: String,
}

fn cases() -> Vec<Case> {
    let entries = ignore::Walk::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("golden")).flatten();
    let paths = entries.map(|entry| entry.into_path()).filter(|path| path.extension().is_some_and(|end| end == "case"));
    let read = |path: PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let (given, result) = text.split_once(RESULT).unwrap_or((&text, ""));
        Case { path, given: given.to_owned(), result: result.to_owned() }
    };
    paths.map(read).collect()
}

/// Each file starts at a line `=== path`.
fn files(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("\n=== ").skip(1).filter_map(|file| file.split_once('\n'))
}

impl Case {
    fn settings(&self, key: &'static str) -> impl Iterator<Item = &str> {
        let header = self.given.lines().take_while(|line| !line.starts_with("=== "));
        header.filter_map(move |line| line.strip_prefix(key)?.strip_prefix(": "))
    }

    fn sandbox(&self) -> Sandbox {
        let included = self.settings("include").map(|name| std::fs::read_to_string(self.path.with_file_name(name)));
        let included: Vec<String> = included.map(Result::unwrap).collect();
        let project = ("dbt_project.yml", "name: shop\nprofile: shop\n");
        Sandbox::new([project].into_iter().chain(included.iter().chain([&self.given]).flat_map(|text| files(text))))
    }

    /// The findings and the changed files; or the expectation that fails, which blessing cannot mend.
    fn run(&self) -> Result<String, String> {
        let sandbox = self.sandbox();
        let warehouse = ["--warehouse", self.settings("warehouse").next().unwrap_or("duckdb")];
        let fix = |extra: &[&str]| {
            sandbox.run(&[&["fix"], &warehouse[..], &Vec::from_iter(self.settings("flag")), extra].concat()).exits(0)
        };
        let (mut result, mut found) = (String::new(), Vec::new());
        let mut verdicts = Vec::new();
        for model in sandbox.run(&[&["check", "--format", "json"], &warehouse[..]].concat()).models() {
            let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
            if model["analysed"] != true {
                return Err(format!("{} is not analysed: {}", model["name"], model["error"]));
            }
            verdicts.push(text(&model["verdict"]));
            for finding in model["findings"].as_array().unwrap() {
                let [rule, grade, message, held] =
                    ["rule", "fix", "message", "held_back"].map(|key| text(&finding[key]));
                writeln!(result, "{}:{} {rule} ({grade}): {message}", text(&model["name"]), finding["line"]).unwrap();
                result.extend((!held.is_empty()).then(|| format!("    held back: {held}\n")));
                found.push((rule, grade));
            }
        }
        let before = sandbox.files();
        fix(&[]);
        let after = sandbox.files();
        for (path, text) in after.iter().filter(|(path, text)| before.get(*path) != Some(text)) {
            write!(result, "\n=== {path}\n{text}").unwrap();
        }

        for expected in self.settings("expect") {
            let holds = match expected.split_once(' ') {
                Some((rule, "quiet")) => Rule::named(rule).is_ok() && found.iter().all(|(name, _)| name != rule),
                Some((rule, "found")) => found.iter().any(|(name, _)| name == rule),
                Some(("verdict", verdict)) => verdicts == [verdict],
                Some(("unchanged", path)) => before[path] == after[path],
                Some((rule, grade)) => found.contains(&(rule.to_owned(), grade.to_owned())),
                None => expected == "unchanged" && before == after,
            };
            if !holds {
                return Err(format!("expected `{expected}`, but got\n{result}"));
            }
        }
        match fix(&["--dry-run"]).stdout.as_str() {
            "" => Ok(result),
            diff => Err(format!("a second fix changes it again\n{diff}")),
        }
    }

    fn check(&self) -> Result<(), String> {
        let result = self.run()?;
        if result == self.result {
            Ok(())
        } else if std::env::var_os("BLESS").is_some() {
            std::fs::write(&self.path, [&self.given, RESULT, &result].concat()).map_err(|error| error.to_string())
        } else {
            let diff = similar::TextDiff::from_lines(&self.result, &result);
            Err(format!("the result differs; if it is right, run with BLESS=1\n{}", diff.unified_diff()))
        }
    }
}

#[test]
fn cases_give_their_results() {
    let failure = |case: &Case| case.check().err().map(|error| format!("{}: {error}\n", case.path.display()));
    let failures: Vec<String> = cases().par_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn each_rule_has_a_finding_and_a_quiet_case() {
    let cases = cases();
    for rule in Rule::ALL {
        let expected = cases.iter().flat_map(|case| case.settings("expect"));
        let outcomes: Vec<&str> = expected.filter_map(|line| line.strip_prefix(rule.name())).collect();
        assert!(outcomes.contains(&" quiet") && outcomes.iter().any(|outcome| *outcome != " quiet"), "{rule}");
    }
}

#[test]
fn each_warehouse_has_a_case() {
    let cases = cases();
    for warehouse in Warehouse::all() {
        let is_its_case = |case: &Case| case.settings("warehouse").any(|name| name == warehouse.name);
        assert!(cases.iter().any(is_its_case), "{}", warehouse.name);
    }
}
