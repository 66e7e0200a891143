//! The whole system, as real processes on loopback. This package is internal.

mod api;
mod audits;
mod canary;
mod commands;
mod doubles;
mod faults;
mod gpu;
mod groth16;
mod harness;
mod key_files;
mod load;
mod membership;
mod outputs;
mod races;
mod redis;
mod redis_store;
mod released;
mod sdk;
mod security;
mod servers;
mod setups;
mod soak;
mod synthetic;
mod tables;
mod uploads;
mod vectors;
