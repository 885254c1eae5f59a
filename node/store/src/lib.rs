//! The keyspace and value types of a Slotwise node.
