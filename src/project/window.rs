//! The length of a lookback.

use crate::error::Error;
use std::fmt;
use std::str::FromStr;

/// How late a row may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lookback {
    minutes: u32,
}

const DAY: u32 = 24 * 60;
const LONGEST_DAYS: u32 = 3650;

impl Lookback {
    pub const DEFAULT: Self = Self { minutes: 3 * DAY };
    /// On a loader's own timestamp, rows are never days late.
    pub const LOADER: Self = Self { minutes: 6 * 60 };

    /// The least whole number of hours, or of days, that is more than a delay.
    pub fn covering(minutes: i64) -> Option<Self> {
        let (minutes, size) = (u32::try_from(minutes.max(0)).ok()?, if minutes < i64::from(DAY) { 60 } else { DAY });
        (minutes < LONGEST_DAYS * DAY).then(|| Self { minutes: (minutes / size + 1) * size })
    }

    /// Nothing for a length that is no whole number of minutes, or is past the longest.
    pub fn of_seconds(seconds: i64) -> Option<Self> {
        let minutes = u32::try_from(seconds / 60).ok().filter(|_| seconds % 60 == 0)?;
        (1..=LONGEST_DAYS * DAY).contains(&minutes).then_some(Self { minutes })
    }

    pub fn seconds(self) -> i64 {
        i64::from(self.minutes) * 60
    }

    pub fn is_whole_days(self) -> bool {
        self.minutes.is_multiple_of(DAY)
    }

    pub fn in_whole_days(self) -> Self {
        Self { minutes: self.minutes.next_multiple_of(DAY) }
    }

    /// In the largest unit that it is a whole number of.
    pub fn amount_and_unit(self) -> (u32, &'static str) {
        let units = [(DAY, "day"), (60, "hour")].into_iter();
        let (size, unit) =
            units.into_iter().find(|(size, _)| self.minutes.is_multiple_of(*size)).unwrap_or((1, "minute"));
        (self.minutes / size, unit)
    }
}

impl FromStr for Lookback {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_lowercase();
        let (amount, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
        let size = match unit.trim().trim_end_matches('s') {
            "minute" | "min" => Some(1),
            "hour" | "h" => Some(60),
            "day" | "d" => Some(DAY),
            "week" | "w" => Some(7 * DAY),
            _ => None,
        };
        let minutes = amount.parse::<u32>().ok().zip(size).and_then(|(amount, size)| amount.checked_mul(size));
        minutes.filter(|minutes| (1..=LONGEST_DAYS * DAY).contains(minutes)).map(|minutes| Self { minutes }).ok_or_else(
            || {
                Error::new(format!("`{text}` is not a lookback")).with_help(format!(
                    "give a whole number of minutes, hours, days or weeks, up to {LONGEST_DAYS} days, such as '3 days'"
                ))
            },
        )
    }
}

impl fmt::Display for Lookback {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (amount, unit) = self.amount_and_unit();
        write!(formatter, "{amount} {unit}{}", if amount == 1 { "" } else { "s" })
    }
}
