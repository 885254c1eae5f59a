//! The sockets, files and turn loop of a Slotwise node.
