//! GitHub, GitLab and Gitea: which one a remote is, and a client for its API.

mod client;
mod location;
mod retry;

pub use client::{Client, Failure};
pub use location::{Given, Kind, Location, encoded};
