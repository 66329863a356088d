//! Units of time, and which periods nest in which.

#[derive(Clone, Copy, Debug, serde::Deserialize, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    /// Not truncated at all.
    Instant,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
}

impl Unit {
    pub fn parse(word: &str) -> Option<Self> {
        Some(match word.trim_matches(['\'', '"']).to_ascii_lowercase().trim_end_matches('s') {
            "second" | "sec" => Self::Second,
            "minute" | "min" | "mi" => Self::Minute,
            "hour" | "hh" | "hr" | "h" => Self::Hour,
            "day" | "dd" | "d" => Self::Day,
            "week" | "wk" => Self::Week,
            "month" | "mm" | "mon" => Self::Month,
            "quarter" => Self::Quarter,
            "year" | "yyyy" | "yy" => Self::Year,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        ["instant", "second", "minute", "hour", "day", "week", "month", "quarter", "year"][self as usize]
    }

    /// For a month or longer, the shortest that it can be.
    pub fn seconds(self) -> i64 {
        const DAY: i64 = 86_400;
        [0, 1, 60, 3600, DAY, 7 * DAY, 28 * DAY, 89 * DAY, 365 * DAY][self as usize]
    }

    /// Whether each start of this unit is also a start of `smaller`.
    pub fn covers(self, smaller: Self) -> bool {
        self == smaller || self > smaller && smaller != Self::Week
    }

    /// What a time at the start of this unit is the start of after a shift.
    pub fn after(self, shift: Option<(i64, Self)>) -> Self {
        let Some((amount, unit)) = shift else { return self.min(Self::Day) };
        let is_multiple = |size: Self| {
            size <= Self::Week
                && unit <= Self::Week
                && amount.saturating_mul(unit.seconds()) % size.seconds().max(1) == 0
        };
        let kept =
            [self, Self::Month, Self::Day, Self::Hour, Self::Minute].into_iter().filter(|size| self.covers(*size));
        kept.into_iter().find(|size| unit.covers(*size) || is_multiple(*size)).unwrap_or(Self::Instant)
    }
}
