//! The whole system, as real processes on loopback.

mod api;
mod audits;
mod commands;
mod doubles;
mod faults;
mod harness;
mod load;
mod membership;
mod probe;
mod redis;
mod redis_store;
mod security;
mod servers;
mod soak;
mod tables;
mod uploads;
mod vectors;
