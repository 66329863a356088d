//! Makes dbt incremental models idempotent. `docs/architecture.md` describes the stages, which are in order below.

pub mod error;
pub mod limits;
pub mod source;
pub mod temporary;

pub mod jinja;

pub mod sql;

pub mod project;

pub mod model;

pub mod relational;

pub mod properties;

pub mod facts;

pub mod plan;

pub mod edit;

pub mod run;

pub mod report;

pub mod git;

pub mod forge;

pub mod suggest;

pub mod dbt;

pub mod verify;

pub mod audit;

pub mod repair;

pub mod unit_tests;

pub mod questions;

pub mod migrate;

pub mod cli;
