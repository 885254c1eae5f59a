//! The commands and client state of a Slotwise node.
