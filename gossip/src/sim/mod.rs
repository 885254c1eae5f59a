//! A whole cluster in one thread: the real state machines, over a faulty network, with a model of the data.
//!
//! A seed replays a run. `SIM_SEEDS=FIRST..END` picks the seeds of the fault test, and `SIM_NODES` the size of the
//! scale test. `SIM_TRACE=1` prints each fault, record and duty.

mod checker;
mod data;
mod faults;
mod formation;
mod moves;
mod operator;
mod tests;
mod world;
