//! Tests of Slotwise as real processes.
