//! The whole system, as real processes on loopback.

mod api;
mod commands;
mod harness;
mod servers;
mod uploads;
mod vectors;
