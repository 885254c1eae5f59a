//! Waiting for writes to reach replicas and disks.

family! {
    enum WaitCommand in Id::Wait, Group::Waiting;

    Wait {
        name: "wait", arity: Exactly(3), since: "3.0.0", complexity: "O(1)",
        summary: "Waits until this many replicas have the client's writes, and says how many do.",
        syntax: "numreplicas:int timeout:int",
        flags: BLOCKING,
        tips: ["request_policy:all_shards", "response_policy:agg_min"],
    }

    WaitAof {
        name: "waitaof", arity: Exactly(4), since: "7.2.0", complexity: "O(1)",
        summary: "Waits until the client's writes are on this node's disk and on that many replicas' disks.",
        syntax: "numlocal:int numreplicas:int timeout:int",
        flags: BLOCKING,
        tips: ["request_policy:all_shards", "response_policy:agg_min"],
    }
}
