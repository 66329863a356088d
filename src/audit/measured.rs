//! What the warehouse counted, and the figures that follow from it.

use crate::project::{Counts, Lookback, ObservedKey, RowsOfAKey};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The delays, in minutes, beyond which late rows are counted.
pub const STEPS: [u32; 7] = [0, 60, 6 * 60, DAY, 3 * DAY, 7 * DAY, 30 * DAY];
const DAY: u32 = 24 * 60;

/// `transforms/dbt/rows.sql` describes them. `All` is every row of one side.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Fate {
    All,
    Same,
    Pending,
    Historical,
    Unseen,
    Duplicate,
    Stale,
    Outdated,
    Extra,
    Missing,
    Replacement,
    Superseded,
}

/// The rows of one fate, side and day.
#[derive(Deserialize)]
struct Tally {
    fate: Fate,
    is_live: bool,
    day: Option<String>,
    rows: u64,
    /// Those that are not the first of their key, that are older than it, and that differ from a row of their own time.
    sharing: u64,
    older: u64,
    tied: u64,
    null_keys: u64,
    future: u64,
    /// For each part of the key.
    nulls: Vec<u64>,
    /// The sum of each of [`Counted::amounts`].
    amounts: Vec<String>,
}

/// What `dbt_idem_tallies` gives.
#[derive(Deserialize)]
pub struct Counted {
    tallies: Vec<Tally>,
    amounts: Vec<String>,
    /// Where the tallies leave some out.
    rows: Option<u64>,
    pub since: Option<String>,
    pub limit: Option<String>,
    pub lacks_key: bool,
    pub has_marks: bool,
}

/// The wrong rows whose watermark is on one day, or is NULL or no time.
#[derive(Default, Serialize)]
pub struct Day {
    pub day: Option<String>,
    pub duplicates: u64,
    pub missing: u64,
    pub stale: u64,
    pub extra: u64,
}

/// The sum of an aggregate's column over the time that was compared.
#[derive(Serialize)]
pub struct Total {
    pub column: String,
    pub live: f64,
    pub expected: f64,
}

#[derive(Serialize)]
pub struct Lateness {
    /// The column that says when a row arrived. Without one, `minutes` is only an upper bound, from the missed rows.
    pub arrival: Option<String>,
    pub minutes: u32,
    /// The lookback that would have caught every row, and the rows that it reads on each run.
    pub window: Option<String>,
    pub rows_read: u64,
    pub rows: Option<u64>,
    pub later_than: Vec<Step>,
}

#[derive(Serialize)]
pub struct Step {
    pub minutes: u32,
    pub rows: u64,
}

impl Lateness {
    pub(super) fn of(said: &serde_json::Value) -> Option<Self> {
        #[derive(Deserialize)]
        struct Said {
            arrival: Option<String>,
            minutes: u32,
            counts: Vec<u64>,
            reads: u64,
        }
        let Said { arrival, minutes, counts, reads } = Said::deserialize(said).ok()?;
        let later_than =
            STEPS.into_iter().zip(counts.iter().skip(1)).map(|(minutes, rows)| Step { minutes, rows: *rows });
        let window = Lookback::covering(minutes.into()).map(|window| window.to_string());
        Some(Self {
            arrival,
            minutes,
            window,
            rows_read: reads,
            rows: counts.first().copied(),
            later_than: later_than.collect(),
        })
    }
}

impl Counted {
    fn of(&self, fates: &'static [Fate]) -> impl Iterator<Item = &Tally> {
        self.tallies.iter().filter(|tally| fates.contains(&tally.fate))
    }

    fn rows_of(&self, fates: &'static [Fate]) -> u64 {
        self.of(fates).map(|tally| tally.rows).sum()
    }

    fn whole(&self, is_live: bool) -> Option<&Tally> {
        self.of(&[Fate::All]).find(|tally| tally.is_live == is_live)
    }

    pub fn counts(&self) -> Counts {
        let compared = |fates| self.limit.is_none().then(|| self.rows_of(fates));
        Counts {
            rows: self.rows.or(self.whole(true).map(|all| all.rows)).unwrap_or(0),
            duplicates: self.rows_of(&[Fate::Duplicate]),
            null_keys: self.whole(true).map_or(0, |all| all.null_keys),
            missing: compared(&[Fate::Missing]),
            stale: compared(&[Fate::Stale]),
            extra: compared(&[Fate::Extra, Fate::Outdated]),
        }
    }

    /// The wrong rows that a repair mends.
    pub fn mendable(&self) -> u64 {
        self.rows_of(&[Fate::Duplicate, Fate::Missing, Fate::Stale, Fate::Outdated])
    }

    /// The rows whose key the query no longer gives.
    pub fn lost(&self) -> u64 {
        self.rows_of(&[Fate::Extra])
    }

    pub fn pending(&self) -> u64 {
        self.of(&[Fate::Pending]).filter(|tally| !tally.is_live).map(|tally| tally.rows).sum()
    }

    pub fn historical(&self) -> u64 {
        self.of(&[Fate::Historical]).filter(|tally| tally.is_live).map(|tally| tally.rows).sum()
    }

    pub fn future(&self) -> u64 {
        self.whole(true).map_or(0, |all| all.future)
    }

    pub fn by_day(&self, keeps_history: bool) -> Vec<Day> {
        let mut days = BTreeMap::<_, Day>::new();
        for tally in &self.tallies {
            let field: fn(&mut Day) -> &mut u64 = match tally.fate {
                Fate::Duplicate => |day| &mut day.duplicates,
                Fate::Missing => |day| &mut day.missing,
                Fate::Stale => |day| &mut day.stale,
                Fate::Extra if keeps_history => continue,
                Fate::Extra | Fate::Outdated => |day| &mut day.extra,
                _ => continue,
            };
            *field(days.entry(&tally.day).or_insert_with(|| Day { day: tally.day.clone(), ..Day::default() })) +=
                tally.rows;
        }
        days.into_values().collect()
    }

    /// Those that are off. Pending and historical rows count as the table has them.
    pub fn totals(&self) -> Vec<Total> {
        let total = |(place, column): (usize, &String)| {
            let amount =
                |tally: &Tally| tally.amounts.get(place).and_then(|sum| sum.parse::<f64>().ok()).unwrap_or(0.0);
            let surplus: f64 = self.of(&[Fate::Duplicate, Fate::Stale, Fate::Outdated, Fate::Extra]).map(amount).sum();
            let lack: f64 = self.of(&[Fate::Missing, Fate::Replacement]).map(amount).sum();
            let live = self.whole(true).map_or(0.0, amount);
            let is_off = (lack - surplus).abs() > live.abs() * 1e-12;
            is_off.then(|| Total { column: column.clone(), live, expected: live - surplus + lack })
        };
        self.amounts.iter().enumerate().filter_map(total).collect()
    }

    pub fn key(&self, parts: &[String], differing_columns: Vec<String>) -> Option<ObservedKey> {
        self.whole(false).filter(|all| !parts.is_empty() && all.nulls.len() == parts.len())?;
        let any = |count: fn(&Tally) -> u64| self.tallies.iter().any(|tally| !tally.is_live && count(tally) > 0);
        let rows_of_a_key = match () {
            () if any(|tally| tally.tied) => RowsOfAKey::Different,
            () if any(|tally| tally.older) => RowsOfAKey::Versions,
            () if any(|tally| tally.sharing) => RowsOfAKey::Copies,
            () => RowsOfAKey::Unique,
        };
        let is_null = |place: &usize| self.of(&[Fate::All]).any(|all| all.nulls.get(*place) > Some(&0));
        Some(ObservedKey {
            rows_of_a_key,
            differing_columns: differing_columns.iter().map(|name| name.to_lowercase()).collect(),
            null_parts: (0..parts.len()).filter(is_null).map(|place| parts[place].to_lowercase()).collect(),
        })
    }
}
