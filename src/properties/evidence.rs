//! Facts, and the evidence for and against them.

use crate::sql::{Name, Span};

/// Ordered from the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Contradicted,
    Unknown,
    /// Only a name speaks for it.
    Assumed,
    Proved,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Contradicted => "contradicted",
            Self::Unknown => "unknown",
            Self::Assumed => "assumed",
            Self::Proved => "proved",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    pub status: Status,
    pub evidence: Evidence,
    /// Where the evidence is in the incremental run's SQL.
    pub at: Option<Span>,
}

impl Fact {
    pub fn proved(evidence: Evidence) -> Self {
        Self { status: Status::Proved, evidence, at: None }
    }

    pub fn assumed(evidence: Evidence) -> Self {
        Self { status: Status::Assumed, evidence, at: None }
    }

    pub fn unknown(evidence: Evidence) -> Self {
        Self { status: Status::Unknown, evidence, at: None }
    }

    pub fn contradicted(evidence: Evidence) -> Self {
        Self { status: Status::Contradicted, evidence, at: None }
    }

    pub fn at(self, span: impl Into<Option<Span>>) -> Self {
        Self { at: span.into(), ..self }
    }

    pub fn is_proved(&self) -> bool {
        self.status == Status::Proved
    }

    /// It is proved or assumed.
    pub fn holds(&self) -> bool {
        self.status >= Status::Assumed
    }

    pub fn is_contradicted(&self) -> bool {
        self.status == Status::Contradicted
    }

    /// The worse of two facts that must both hold; the first if they are alike.
    pub fn and(self, other: Self) -> Self {
        if other.status < self.status { other } else { self }
    }

    /// The same fact, found in an upstream model.
    pub fn upstream(self, model: Name) -> Self {
        Self { evidence: self.evidence.upstream(model), at: None, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Evidence {
    #[error("{1}, in `{0}`")]
    Upstream(Name, Box<Evidence>),
    #[error("the setting `{0}` says so")]
    Asserted(&'static str),
    #[error("the setting `{0}` is false")]
    Denied(&'static str),
    #[error("an audit found no two different rows of a key")]
    AuditedUnique,
    #[error("an audit found that rows of a key differ in `{0}`, as versions do")]
    AuditedVersions(String),
    #[error("an audit found that rows of a key differ in `{0}`, and they may all be real")]
    AuditedMayBeLines(String),
    #[error("an audit found different rows of one time under one key; rows of a key differ in `{0}`")]
    AuditedShared(String),
    #[error("an audit found a NULL in `{0}`")]
    AuditedNull(String),
    #[error("an audit found no NULL in `{0}`")]
    AuditedNoNull(String),
    #[error("an audit found that `{0}` is {1}")]
    AuditedType(Name, String),
    #[error("the macro `{0}` is not in the checkout, so what it does is unknown")]
    MissingMacro(String),
    #[error("dbt-idem cannot follow the rows through `{0}`")]
    Unreadable(String),

    #[error("the strategy is {0}, on `{1}`")]
    KeyedStrategy(String, String),
    #[error("{0} replaces whole partitions of `{1}`")]
    OverwritesPartitions(String, String),
    #[error("insert_overwrite replaces the whole table here")]
    OverwritesTable,
    #[error("the model leaves out the rows whose `{0}` it has")]
    SkipsLoaded(String),
    #[error("the model has no `unique_key`, so it appends")]
    NoKey,
    #[error("the {0} strategy ignores `unique_key`")]
    StrategyIgnoresKey(String),
    #[error("{0}'s default strategy ignores `unique_key`")]
    AdapterIgnoresKey(String),
    #[error("`{0}` is a custom strategy")]
    CustomStrategy(String),
    #[error("the config `{0}` depends on a value that only a run has")]
    ComputedConfig(&'static str),
    #[error("the predicate `{0}` hides older rows from the merge")]
    Predicate(String),
    #[error("nothing shows that the predicate `{0}` lets the merge see every row that a run reads")]
    WidePredicate(String),
    #[error("the config `{0}` changes what the merge does with a row")]
    LimitedUpdate(String),
    #[error("the key `{0}` is not a column of the output")]
    KeyNotInOutput(Name),
    #[error("the key `{0}` comes from {1}")]
    VolatileKey(Name, &'static str),

    #[error("a uniqueness test names `{0}`")]
    UniqueTest(String),
    #[error("GROUP BY makes the key unique")]
    GroupedByKey,
    #[error("DISTINCT makes the key unique")]
    DistinctKey,
    #[error("a ranking keeps one row of each key")]
    RankedByKey,
    #[error("the query gives one row")]
    SingleRow,
    #[error("the query gives no rows")]
    NoRows,
    #[error("a snapshot has one current row of each `{0}`")]
    SnapshotKey(String),
    #[error("a snapshot has a row for each version")]
    SnapshotVersions,
    #[error("the table's engine keeps one row of each `{0}`")]
    EngineKey(String),
    #[error("the merge reads rows again already, and this warehouse refuses one that matches two")]
    MergeRefusesTwo,
    #[error("`{0}` is named for the rows of `{1}`")]
    NamedAsIdentity(Name, String),
    #[error("`{0}` is named like a table with several rows for each `{1}`")]
    NamedAsFiner(String, Name),
    #[error("nothing shows that `{0}` has one row of each key")]
    MayRepeat(String),
    #[error("a uniqueness test names `{0}`, not the key")]
    UniqueOnOthers(String),
    #[error("a unique index names `{0}`, not the key")]
    IndexOnOthers(String),
    #[error("its `unique_key` is `{0}`, not this key")]
    KeyedOnOthers(String),
    #[error("rows are grouped by `{0}`, which is not in the key")]
    GroupedByOthers(String),
    #[error("rows are ranked within `{0}`, which is not in the key")]
    RankedByOthers(String),
    #[error("`{0}` keeps several rows of a ranking")]
    KeepsSeveral(String),
    #[error("`{0}` is only a date, batch or block")]
    KeyIsPeriod(String),
    #[error("`{0}` makes several rows of one")]
    FansOut(String),
    #[error("`{0}` makes several rows of one, and nothing shows that the key tells them apart")]
    MayFanOut(String),
    #[error("`{0}` is not known, and may make several rows of one")]
    UnknownRows(String),
    #[error("the join to `{0}` can match several rows: {1}")]
    ToMany(String, Box<Evidence>),
    #[error("nothing shows that the join to `{0}` matches at most one row")]
    UnprovedJoin(String),
    #[error("the branches of a UNION differ in `{0}`, which is not in the key")]
    TaggedUnion(Name),
    #[error("nothing shows that the branches of a UNION have different keys")]
    UnionOverlaps,
    #[error("`{0}` looks across several rows of one key")]
    WindowOnKey(String),
    #[error("the column `{0}` suggests several rows of one key")]
    FinerColumn(Name),
    #[error("`{0}` is an id made of the key and more")]
    FinerId(Name),
    #[error("nothing shows that `{0}` names one row")]
    MayNameSeveral(String),
    #[error("nothing shows that `{0}` names one row, and delete+insert also replaces groups of rows")]
    MayNameGroups(String),

    #[error("`{0}` has a not_null test")]
    NotNullTest(Name),
    #[error("a filter or join rejects a NULL in `{0}`")]
    RejectsNull(String),
    #[error("`{0}` cannot be NULL")]
    NeverNull(String),
    #[error("`{0}` comes from the outer side of a join or a ROLLUP")]
    OuterSide(String),
    #[error("`{0}` can give NULL")]
    GivesNull(String),
    #[error("it comes from a CASE with no ELSE")]
    CaseWithoutElse,
    #[error("the model tests `{0}` for NULL")]
    TestedForNull(String),
    #[error("the key's other parts have not_null tests, and `{0}` has none")]
    OnlyUntestedPart(Name),
    #[error("nothing shows that `{0}` is never NULL")]
    MayBeNull(String),

    #[error("`{0}` seems to be a boolean, which this warehouse cannot cast to text for the hash")]
    HasNoText(Name),
    #[error("the hash takes `{0}` as text, in which this warehouse drops a DATETIME's seconds and a FLOAT's digits")]
    TextIsRounded(Name),
    #[error("the contract stores `{0}` as {1}, so old and new rows may hash it with different digits")]
    ContractDigits(Name, String),

    #[error("`{0}` is declared as {1}")]
    DeclaredType(Name, String),
    #[error("`{0}` gives {1}")]
    ComputedType(String, &'static str),
    #[error("only its name says that `{0}` is {1}")]
    NamedLike(Name, &'static str),
    #[error("`{0}` treats it as a number or text")]
    UsedAsOther(String),
    #[error("nothing shows the type of `{0}`")]
    UnknownType(Name),
    #[error("the filter reads `{0}` from the model's table, which has no such column")]
    NotStored(Name),

    #[error("nothing after the filter looks across rows")]
    RowByRow,
    #[error("the filter can be aligned to whole {0}s")]
    Alignable(&'static str),
    #[error("all rows of each `{0}` can be re-read")]
    WholeEntities(String),
    #[error("`{0}` is named like a period of `{1}`")]
    NamedAsPeriod(Name, Name),
    #[error("only its name says that the rows of one `{0}` arrive together")]
    ArriveTogether(Name),
    #[error("`{0}` is made from the row and the clock, so its value depends on when the row was last read")]
    Ages(Name),
    #[error("no equality joins `{0}` to the other table, so each day may store that table as it was then")]
    StateOfTheDay(String),

    #[error("`{0}` is the same on each run only if all rows of its group agree")]
    SharedValue(String),

    #[error("`{0}` would see only a part of its rows")]
    PartialRows(String),
    #[error("`{0}` looks across rows, and nothing shows that the filter lets all of a group's through")]
    MayBePartial(String),
    #[error("`{0}` may look across the rows that the filter cuts")]
    MayLookAcross(String),
    #[error("the subquery `{0}` sees only the rows that the filter lets through")]
    PartialSubquery(String),
    #[error("an older version of a row could come back without the newer one, and replace it")]
    SeesOldVersion,
    #[error("a group of rows would be replaced with a part of it")]
    ReplacesWithPart,
    #[error("the filtered rows are on the outer side of a join, so a row can be read without its partner")]
    FilteredOuterSide,
    #[error("the filter drops each row for which `{0}` has no partner in an outer join")]
    DropsUnmatched(String),
    #[error("`{0}` and another filter must both pass, so a new row with an older partner is not loaded")]
    FiltersMeet(String),
    #[error("`{0}` cuts the rows that a run loads")]
    Limit(String),
    #[error("a hook or query writes to a table that the model reads or fills: `{0}`")]
    Writes(String),
    #[error("a hook or query runs `{0}`, which is not known to leave rows alone")]
    MayWrite(String),
    #[error("a hook of {0} writes to this model's table")]
    WrittenByOther(String),
    #[error("a hook cannot be evaluated: {0}")]
    FailedHook(String),
    #[error("the model reads its own table for more than the watermark")]
    ReadsItself,
    #[error("the two modes differ in more than the filter: `{0}`")]
    ModesDiffer(String),
    #[error("a second filter, `{0}`, cuts through the same rows")]
    SecondFilter(String),
    #[error("an incremental run also asks `{0}`, and nothing shows that each new row passes")]
    UnreadFilter(String),
    #[error("`{0}` comes before the filter, so a new row can change or put out an old one that is not read again")]
    RevisesOldRows(String),
    #[error("the filter compares the start of each {0}, and the lookback may not reach that far")]
    ShortOfPeriod(&'static str),
    #[error("the stored watermark lies ahead of its rows, and the lookback may not reach them")]
    StoresFuture,
    #[error("`{0}` is in the key, so a late row gives its group a new key and the old one stays")]
    TotalInKey(String),
    #[error("`{0}` forgets older rows, so a lookback could store what is left of a group that the table has whole")]
    Cutoff(String),
    #[error("{0}, so the table may be the only record, and re-read rows would take today's joined values")]
    KeepsHistory(String),

    #[error("the output depends on the source alone")]
    SourceAlone,
    #[error("`{0}` changes with every run")]
    Stamped(Name),
    #[error("`{0}` changes with every run, and re-read rows cannot be compared with their copies")]
    StampedWithoutVersion(Name),
    #[error("`{0}` is not known, and may give a new value each time")]
    UnknownFunction(Name),
    #[error("`{0}` depends on an order of rows that it is not given")]
    Unordered(String),
}

impl Evidence {
    pub fn upstream(self, model: Name) -> Self {
        match self {
            Self::Upstream(..) => self,
            _ => Self::Upstream(model, Box::new(self)),
        }
    }
}
