//! `bucketworks link gnark`, with Go and with gnark from the Go module registry.

#[path = "../project.rs"]
mod any_project;
#[allow(dead_code, reason = "the system tests use the rest")]
#[path = "../system/harness.rs"]
mod harness;
mod keys;
mod linking;
mod project;
mod proofs;
