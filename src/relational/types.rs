//! The kinds of SQL type that the analysis tells apart.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Hash)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    Date,
    Timestamp,
    Timestamptz,
    /// A date or a timestamp.
    #[serde(skip)]
    Time,
    #[serde(rename = "time")]
    TimeOfDay,
    Interval,
    Integer,
    /// An exact decimal, or any number.
    Number,
    Float,
    Text,
    Boolean,
    Binary,
    Nested,
    /// It cannot be sorted or hashed.
    #[serde(rename = "spatial")]
    Geography,
    /// A type that is none of these, such as a UUID or an enum.
    #[serde(skip)]
    Other,
}

impl Type {
    /// From its name in any warehouse.
    pub fn named(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let bare = name.trim_start_matches("lowcardinality(").trim_start_matches("nullable(");
        let word = bare.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default();
        match word.trim_end_matches(|c: char| c.is_ascii_digit()) {
            _ if name.ends_with(']') => Self::Nested,
            "date" => Self::Date,
            "timestamptz" | "timestamp_tz" | "timestamp_ltz" | "datetimeoffset" => Self::Timestamptz,
            "timestamp" if name.contains("with time zone") => Self::Timestamptz,
            word if word.starts_with("timestamp") || word.ends_with("datetime") => Self::Timestamp,
            "time" | "timetz" => Self::TimeOfDay,
            "interval" => Self::Interval,
            "int" | "uint" | "integer" | "bigint" | "smallint" | "tinyint" | "byteint" | "hugeint" | "ubigint"
            | "uinteger" | "long" | "serial" | "bigserial" => Self::Integer,
            "number" | "numeric" | "decimal" | "bignumeric" | "bigdecimal" | "money" => Self::Number,
            "float" | "double" | "real" => Self::Float,
            "text" | "string" | "varchar" | "nvarchar" | "char" | "nchar" | "character" | "bpchar" | "fixedstring" => {
                Self::Text
            }
            "bool" | "boolean" | "bit" => Self::Boolean,
            "binary" | "varbinary" | "bytea" | "bytes" | "blob" => Self::Binary,
            "json" | "jsonb" | "variant" | "object" | "super" | "array" | "map" | "struct" | "row" => Self::Nested,
            "geography" | "geometry" => Self::Geography,
            _ => Self::Other,
        }
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::Timestamptz | Self::Time)
    }

    pub fn has_hours(self) -> bool {
        matches!(self, Self::Timestamp | Self::Timestamptz)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Number | Self::Float)
    }

    pub fn described(self) -> &'static str {
        match self {
            Self::Date => "a date",
            Self::Timestamp | Self::Timestamptz => "a timestamp",
            Self::Time => "a time",
            Self::TimeOfDay => "a time of day",
            Self::Interval => "an interval",
            Self::Integer | Self::Number | Self::Float => "a number",
            Self::Text => "text",
            Self::Boolean => "a boolean",
            Self::Binary => "bytes",
            Self::Nested => "a nested value",
            Self::Geography => "a shape",
            Self::Other => "a value that is no time",
        }
    }
}
