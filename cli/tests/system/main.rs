//! The whole system, as real processes on loopback.

mod api;
mod commands;
mod harness;
mod redis;
mod redis_store;
mod servers;
mod tables;
mod uploads;
mod vectors;
