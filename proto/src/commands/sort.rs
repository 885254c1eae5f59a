//! Sorting the elements of a list, a set or a sorted set.

family! {
    enum SortCommand in Id::Sort, Group::Sorting;

    Sort {
        name: "sort", arity: AtLeast(2), since: "1.0.0", complexity: "O(N + M log M) for M elements returned",
        summary: "Gives or stores the elements in order, or what other keys hold for them.",
        syntax: "key [BY by-pattern:pattern] [LIMIT <limit: offset:int count:int>] [GET get-pattern:pattern]... [order: ASC | DESC] [ALPHA] [STORE destination:key]",
        flags: WRITE | DENY_OOM,
        acl: SET | SORTEDSET | LIST | DANGEROUS,
        keys: [At(1) => RO | ACCESS, Unknown => RO | ACCESS, SortTarget => OW | UPDATE],
    }

    SortRo {
        name: "sort_ro", arity: AtLeast(2), since: "7.0.0", complexity: "O(N + M log M) for M elements returned",
        summary: "Gives the elements in order, or what other keys hold for them.",
        syntax: "key [BY by-pattern:pattern] [LIMIT <limit: offset:int count:int>] [GET get-pattern:pattern]... [order: ASC | DESC] [ALPHA]",
        flags: READ_ONLY,
        acl: SET | SORTEDSET | LIST | DANGEROUS,
        keys: [At(1) => RO | ACCESS, Unknown => RO | ACCESS],
    }
}
