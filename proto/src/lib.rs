//! What nodes, routers and tools agree on: RESP, hash slots, number formats, HyperLogLog and the command table.

pub mod commands;
mod error;
pub mod glob;
pub mod hyperloglog;
pub mod number;
pub mod quoting;
pub mod resp;
pub mod slot;
mod slot_set;

pub use error::StockError;

/// The name of a router's connections. Many clients share one, so a node does not hold it up for a slot that moves.
pub const ROUTER_NAME: &str = "slotwise-router";

/// Property tests replay the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
