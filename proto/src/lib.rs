//! RESP, hash slots and the command table of Slotwise.
