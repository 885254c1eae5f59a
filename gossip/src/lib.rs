//! Membership, failure detection and votes for a Slotwise cluster.
