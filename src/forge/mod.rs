//! GitHub, GitLab and Gitea: which one a remote is, and a client for its API.

mod ci_job;
mod client;
mod discussion;
mod http;
mod location;
mod pulls;
mod retry;

pub use ci_job::CiJob;
pub use client::{Client, Failure};
pub use discussion::{Commits, Discussion, LineComment, MARKER, Place, Thread};
pub use location::{Given, Kind, Location, encoded};
pub use pulls::{NewPull, Pull, PullState, Pulls};
