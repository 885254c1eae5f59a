//! The settings of a Slotwise node, in redis.conf's dialect.
