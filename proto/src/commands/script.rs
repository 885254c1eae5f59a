//! Lua scripts and function libraries.

family! {
    enum ScriptCommand in Id::Script, Group::Scripting;

    Eval {
        name: "eval", arity: AtLeast(3), since: "2.6.0", complexity: "That of the script.",
        summary: "Runs a Lua script.",
        syntax: "script numkeys:int [key...] [arg...]",
        flags: NO_SCRIPT | STALE | SKIP_MONITOR | NO_MANDATORY_KEYS,
        keys: [Counted { count_at: 2, step: 1 } => RW | ACCESS | UPDATE],
    }

    EvalRo {
        name: "eval_ro", arity: AtLeast(3), since: "7.0.0", complexity: "That of the script.",
        summary: "As EVAL, and refuses any write.",
        syntax: "script numkeys:int [key...] [arg...]",
        flags: READ_ONLY | NO_SCRIPT | STALE | SKIP_MONITOR | NO_MANDATORY_KEYS,
        keys: [Counted { count_at: 2, step: 1 } => RO | ACCESS],
    }

    EvalSha {
        name: "evalsha", arity: AtLeast(3), since: "2.6.0", complexity: "That of the script.",
        summary: "Runs a cached script, named by its SHA-1.",
        syntax: "sha1 numkeys:int [key...] [arg...]",
        flags: NO_SCRIPT | STALE | SKIP_MONITOR | NO_MANDATORY_KEYS,
        keys: [Counted { count_at: 2, step: 1 } => RW | ACCESS | UPDATE],
    }

    EvalShaRo {
        name: "evalsha_ro", arity: AtLeast(3), since: "7.0.0", complexity: "That of the script.",
        summary: "As EVALSHA, and refuses any write.",
        syntax: "sha1 numkeys:int [key...] [arg...]",
        flags: READ_ONLY | NO_SCRIPT | STALE | SKIP_MONITOR | NO_MANDATORY_KEYS,
        keys: [Counted { count_at: 2, step: 1 } => RO | ACCESS],
    }

    FCall {
        name: "fcall", arity: AtLeast(3), since: "7.0.0", complexity: "That of the script.",
        summary: "Runs a function of a loaded library.",
        syntax: "function numkeys:int [key...] [arg...]",
        flags: NO_SCRIPT | STALE | SKIP_MONITOR | NO_MANDATORY_KEYS,
        keys: [Counted { count_at: 2, step: 1 } => RW | ACCESS | UPDATE],
    }

    FCallRo {
        name: "fcall_ro", arity: AtLeast(3), since: "7.0.0", complexity: "That of the script.",
        summary: "As FCALL, and refuses any write.",
        syntax: "function numkeys:int [key...] [arg...]",
        flags: READ_ONLY | NO_SCRIPT | STALE | SKIP_MONITOR | NO_MANDATORY_KEYS,
        keys: [Counted { count_at: 2, step: 1 } => RO | ACCESS],
    }
}
