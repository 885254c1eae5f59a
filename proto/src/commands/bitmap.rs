//! Strings as arrays of bits.

family! {
    enum BitmapCommand in Id::Bitmap, Group::Bitmap;

    BitCount {
        name: "bitcount", arity: AtLeast(2), since: "2.6.0", complexity: "O(N)",
        summary: "Counts the bits that are set.",
        syntax: "key [range: start:int end:int [unit: BYTE | BIT]]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    BitField {
        name: "bitfield", arity: AtLeast(2), since: "3.2.0", complexity: "O(1) a field",
        summary: "Reads, sets and adds to integers of any width within a string.",
        syntax: "key [operation: GET <get-block: encoding offset:int> | <write: [OVERFLOW <overflow-block: WRAP | SAT | FAIL>] <write-operation: SET <set-block: encoding offset:int value:int> | INCRBY <incrby-block: encoding offset:int increment:int>>>]...",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RW | ACCESS | UPDATE | VARIABLE_FLAGS],
    }

    BitFieldRo {
        name: "bitfield_ro", arity: AtLeast(2), since: "6.0.0", complexity: "O(1) a field",
        summary: "Reads integers of any width within a string.",
        syntax: "key [GET <get-block: encoding offset:int>]...",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    BitOp {
        name: "bitop", arity: AtLeast(4), since: "2.6.0", complexity: "O(total length)",
        summary: "Combines strings bit by bit, and stores the result.",
        syntax: "<operation: AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destkey:key key...",
        flags: WRITE | DENY_OOM,
        keys: [At(2) => OW | UPDATE, Rest { first: 3, step: 1 } => RO | ACCESS],
    }

    BitPos {
        name: "bitpos", arity: AtLeast(3), since: "2.8.7", complexity: "O(N)",
        summary: "Finds the first bit that is set, or clear.",
        syntax: "key bit:int [range: start:int [end-unit-block: end:int [unit: BYTE | BIT]]]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    GetBit {
        name: "getbit", arity: Exactly(3), since: "2.2.0", complexity: "O(1)",
        summary: "Gives one bit.",
        syntax: "key offset:int",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO | ACCESS],
    }

    SetBit {
        name: "setbit", arity: Exactly(4), since: "2.2.0", complexity: "O(1)",
        summary: "Sets one bit, growing the string if need be, and gives the old one.",
        syntax: "key offset:int value:int",
        flags: WRITE | DENY_OOM,
        keys: [At(1) => RW | ACCESS | UPDATE],
    }
}
