//! Why a fix is held back, and what would release it.

use super::Rule;
use crate::facts::{Fact, Status};

/// A reason that many models can share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Appends,
    MergeMisses,
    MovingKey,
    NotGrain,
    NoOrder,
    NoTieBreak,
    NotTime,
    CutsGroups,
    ReadsItself,
    SideEffect,
    ModesDiffer,
    Unpredictable,
    History,
    MovingGroups,
    NewKey,
    Unbounded,
    Broken,
    Stamped,
    NullKey,
    Costly,
    NewColumn,
    InexactHash,
    OldDbtUtils,
    SharedMacro,
    Placement,
    TwoReadings,
    Condition,
    OtherWarehouses,
    OtherRule,
    ByHand,
    BadComment,
    Unwritable,
    Bug,
}

impl Cause {
    /// What it is where the fact is contradicted, what it is where the fact is unknown, and what releases the fix.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::Appends => [
                "re-read rows would be added again",
                "re-read rows may be added again",
                "give the model a `unique_key` and the merge strategy, or set `rereads_replace: true` for a custom strategy",
            ],
            Self::MergeMisses => [
                "the merge would not see the re-read rows",
                "the merge may not see the re-read rows",
                "widen the merge's limit past the window, then set `rereads_replace: true` in the model's meta",
            ],
            Self::MovingKey => [
                "",
                "a late row may give its group a new key, and leave the old row behind",
                "take that column out of the key, or pass --unsafe-fixes if no late row can change it",
            ],
            Self::NotGrain => [
                "the key does not name one row",
                "the key may not name one row",
                "if it does, add a `unique` test on the key, or set `key_is_grain: true` in the model's meta",
            ],
            Self::NoOrder => [
                "nothing says which version of a row is the latest",
                "the order of a row's versions is a guess",
                "name the column in `order_by` in the model's meta",
            ],
            Self::NoTieBreak => [
                "",
                "versions with the same time cannot be told apart on this warehouse",
                "list the model's columns, or name enough of them in `order_by`",
            ],
            Self::NotTime => [
                "the watermark is not a time",
                "the watermark may not be a time",
                "if it is one, give the column a `data_type`, or set `watermark_is_time: true`",
            ],
            Self::CutsGroups => [
                "a window would cut through groups of rows",
                "a window may cut through groups of rows",
                "filter after that step, or set `window_holds_groups: true` if a window of rows is enough for it",
            ],
            Self::ReadsItself => [
                "the model reads its own table",
                "the model reads its own table",
                "check that re-read rows do no harm there, then set `window_holds_groups: true` in the model's meta",
            ],
            Self::SideEffect => [
                "a hook or query changes the tables",
                "a hook or query may change the tables",
                "run `dbt deps` if a macro is missing; else check that re-read rows do no harm there, then set `window_holds_groups: true` in the model's meta",
            ],
            Self::ModesDiffer => [
                "the two modes run different queries",
                "the two modes run different queries",
                "make them differ only in the filter, or set `window_holds_groups: true`",
            ],
            Self::Unpredictable => [
                "a row that is read again would change",
                "a row that is read again may change",
                "list a function of the project's own under `functions` in dbt-idem.yml, run `dbt deps` for a missing macro, or set `reread_is_harmless: true`",
            ],
            Self::History => [
                "a lookback would overwrite the table's history",
                "a lookback may overwrite the table's history",
                "set `reread_is_harmless: true` if the rows in the window may be made again from today's inputs",
            ],
            Self::MovingGroups => [
                "a row that changes its group would be counted twice",
                "a row that changes its group may be counted twice",
                "replace whole periods, with delete+insert or insert_overwrite; or pass --unsafe-fixes if rows never change",
            ],
            Self::NewKey => {
                ["", "the fix changes which rows replace each other", "read the diff, then pass --unsafe-fixes"]
            }
            Self::Unbounded => [
                "the fix would take the bound off a scan",
                "the fix may take the bound off a scan",
                "fetch the maximum with `run_query`, so that the bound is a constant; or pass --unsafe-fixes",
            ],
            Self::Broken => [
                "no incremental run of the model can work",
                "",
                "add the column to the output, or name another in the filter",
            ],
            Self::Stamped => [
                "re-read rows would get new run stamps",
                "re-read rows may change",
                "list the stamps in `merge_exclude_columns`, or set `reread_is_harmless: true`",
            ],
            Self::NullKey => [
                "rows with a NULL key would be added again",
                "rows with a NULL key may be added again",
                "add a `not_null` test on the key, or set `keys_not_null: true`",
            ],
            Self::Costly => [
                "",
                "the fix is costly and may be needless",
                "see the finding's help for a cheaper remedy, or pass --unsafe-fixes",
            ],
            Self::NewColumn => [
                "a new column or key would break something",
                "a new column or key may break something",
                "name the columns where they are read with a star, or add `not_null` tests to the key's parts",
            ],
            Self::InexactHash => [
                "a part of the key cannot be hashed exactly",
                "a part of the key may not be hashed exactly",
                "add `not_null` tests to the key's parts, or add a hash of them by hand, with that part cast exactly",
            ],
            Self::OldDbtUtils => {
                ["dbt_utils cannot make the key", "", "use dbt_utils 1.0 or later, with its default handling of NULL"]
            }
            Self::SharedMacro => [
                "the filter is in a macro that others rely on",
                "",
                "move the filter into the model, or fix the caller that is in the way",
            ],
            Self::Placement => [
                "the edit has no safe place in the file",
                "",
                "make the change by hand; `dbt-idem explain RULE` shows how",
            ],
            Self::TwoReadings => [
                "",
                "two SQL parsers read the query differently",
                "read the diff of --unsafe-fixes, and please report the model",
            ],
            Self::Condition => [
                "the edit does not hold under every outcome of a Jinja condition",
                "the fix is not safe under every outcome of a Jinja condition",
                "check that branch, then pass --unsafe-fixes or make the change by hand",
            ],
            Self::OtherWarehouses => {
                ["", "the model seems to run on several warehouses", "list them all in --warehouse"]
            }
            Self::OtherRule => ["the fix needs another rule's fix", "", "turn that rule on"],
            Self::ByHand => {
                ["the remedy is a decision for the model's owner", "", "`dbt-idem check` gives the remedy for each"]
            }
            Self::BadComment => {
                ["a suppression comment cannot be read", "", "correct the comment; `dbt-idem check` shows how"]
            }
            Self::Unwritable => {
                ["a file must not or cannot be written", "", "make it a writable file inside the repository"]
            }
            Self::Bug => [
                "the edit failed dbt-idem's own check, which is a bug in dbt-idem",
                "",
                "please report it, with the model",
            ],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub cause: Cause,
    /// The fix may well be right, and `--unsafe-fixes` takes the risk.
    pub is_doubt: bool,
    /// The evidence in this model.
    pub reason: String,
}

impl Hold {
    pub fn sure(cause: Cause, reason: impl ToString) -> Self {
        Self { cause, is_doubt: false, reason: reason.to_string() }
    }

    pub fn doubt(cause: Cause, reason: impl ToString) -> Self {
        Self { cause, is_doubt: true, reason: reason.to_string() }
    }

    pub(super) fn needs(rule: Rule, state: &str) -> Self {
        Self::sure(Cause::OtherRule, format!("it needs the fix of `{rule}`, which {state}"))
    }

    pub fn heading(&self) -> &'static str {
        self.cause.words()[usize::from(self.is_doubt)]
    }

    pub fn release(&self) -> &'static str {
        self.cause.words()[2]
    }
}

impl std::fmt::Display for Hold {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.heading(), self.reason)
    }
}

/// The facts that a rewrite needs, as all that stands in its way.
#[derive(Clone, Debug, Default)]
pub struct Needs(Vec<Hold>);

impl Needs {
    pub(super) fn add(&mut self, hold: Hold) {
        self.0.push(hold);
    }

    pub(super) fn block(&mut self, cause: Cause, reason: impl ToString) {
        self.add(Hold::sure(cause, reason));
    }

    pub(super) fn doubt(&mut self, cause: Cause, reason: impl ToString) {
        self.add(Hold::doubt(cause, reason));
    }

    /// A contradicted fact blocks the rewrite, and an unknown one makes it unsafe. An assumed one is enough.
    pub(super) fn holds<'f>(&mut self, cause: Cause, facts: impl IntoIterator<Item = &'f Fact>) {
        self.at_least(Status::Assumed, cause, facts);
    }

    /// The same, where a name is not enough.
    pub(super) fn proved<'f>(&mut self, cause: Cause, facts: impl IntoIterator<Item = &'f Fact>) {
        self.at_least(Status::Proved, cause, facts);
    }

    /// The same, where even a fact that is contradicted leaves the rewrite to the user.
    pub(super) fn wants<'f>(&mut self, cause: Cause, facts: impl IntoIterator<Item = &'f Fact>) {
        self.0.extend(facts.into_iter().filter(|fact| !fact.holds()).map(|fact| Hold::doubt(cause, &fact.evidence)));
    }

    fn at_least<'f>(&mut self, enough: Status, cause: Cause, facts: impl IntoIterator<Item = &'f Fact>) {
        let hold = |fact: &Fact| Hold { cause, is_doubt: !fact.is_contradicted(), reason: fact.evidence.to_string() };
        self.0.extend(facts.into_iter().filter(|fact| fact.status < enough).map(hold));
    }

    /// The first that is not met.
    pub(super) fn unmet(&self, allow_unsafe: bool) -> Option<Hold> {
        self.0.iter().find(|hold| !hold.is_doubt).or(self.0.first().filter(|_| !allow_unsafe)).cloned()
    }
}
