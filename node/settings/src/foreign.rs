//! The directives of Redis and Valkey that have no row in the table.

pub(crate) enum Foreign {
    /// Has no effect here, and nothing is put at risk by that.
    Ignored(&'static str),
    Guard(&'static Guard),
}

/// A directive that protects data or access. It stops the start, since we cannot honour it.
pub(crate) struct Guard {
    pub name: &'static str,
    /// Completes "starting without it would ...".
    pub risk: &'static str,
}

pub(crate) const GUARDS: &[Guard] = &[Guard { name: "loadmodule", risk: "leave out the module's data and checks" }];

/// Names separated by white space, retired ones included.
pub(crate) const IGNORED: &str = "
    active-defrag-cycle-max active-defrag-cycle-min active-defrag-cycle-us active-defrag-ignore-bytes
    active-defrag-max-scan-fields active-defrag-threshold-lower active-defrag-threshold-upper active-expire-effort
    activedefrag activerehashing always-show-logo aof-load-corrupt-tail-max-size aof-load-truncated
    aof-rewrite-cpulist aof-rewrite-incremental-fsync aof-timestamp-enabled aof-use-rdb-preamble aof_rewrite_cpulist
    array-slice-size array-sparse-kmax array-sparse-kmin bgsave-cpulist bgsave_cpulist bind-source-addr bio-cpulist
    bio_cpulist cluster-allow-pubsubshard-when-down cluster-allow-reads-when-down cluster-allow-replica-migration
    cluster-announce-client-ipv4 cluster-announce-client-ipv6 cluster-announce-client-port
    cluster-announce-client-tls-port cluster-announce-human-nodename cluster-blacklist-ttl
    cluster-compatibility-sample-ratio cluster-config-save-behavior cluster-databases cluster-link-sendbuf-limit
    cluster-manual-failover-timeout cluster-migration-barrier cluster-replica-validity-factor
    cluster-slave-validity-factor cluster-slot-migration-handoff-max-lag-bytes cluster-slot-migration-log-max-len
    cluster-slot-migration-write-pause-timeout commandlog-execution-slower-than commandlog-large-reply-max-len
    commandlog-large-request-max-len commandlog-reply-larger-than commandlog-request-larger-than
    commandlog-slow-execution-max-len crash-log-enabled crash-memcheck-enabled daemonize disable-thp
    dual-channel-replication-enabled dynamic-hz enable-module-command extended-redis-compatibility gopher-enabled
    hash-seed hide-user-data-from-log hz ignore-warnings import-mode io-threads io-threads-do-reads
    jemalloc-bg-thread key-memory-histograms lazyfree-lazy-eviction lazyfree-lazy-expire lazyfree-lazy-server-del
    lazyfree-lazy-user-del lazyfree-lazy-user-flush list-compress-depth list-max-ziplist-entries
    list-max-ziplist-value locale-collate log-timestamp-format lookahead lua-replicate-commands
    max-new-connections-per-cycle max-new-tls-connections-per-cycle maxmemory-eviction-tenacity mptcp
    no-appendfsync-on-rewrite pidfile prefetch-batch-max-size proc-title-template propagation-error-behavior
    rdb-del-sync-files rdb-save-incremental-fsync rdb-version-check rdbchecksum rdbcompression rdma-bind
    rdma-completion-vector rdma-port rdma-rx-size repl-backlog-ttl repl-disable-tcp-nodelay repl-diskless-load
    repl-diskless-sync repl-diskless-sync-delay repl-diskless-sync-max-replicas repl-mptcp replica-announced
    replica-full-sync-buffer-limit replica-ignore-disk-write-errors replica-ignore-maxmemory replica-lazy-flush
    sanitize-dump-payload server-cpulist server_cpulist set-proc-title slave-ignore-maxmemory slave-lazy-flush
    slot-migration-max-failover-repl-bytes socket-mark-id supervised syslog-enabled syslog-facility syslog-ident
    tls-auth-clients-user tls-auto-reload-interval tls-ciphers tls-ciphersuites tls-client-key-file-pass
    tls-dh-params-file tls-key-file-pass tls-prefer-server-ciphers tls-session-cache-size tls-session-cache-timeout
    tls-session-caching unixsocketgroup vset-force-single-threaded-execution
";

/// For some of those, the one value that describes what a node does. To ask for it is to ask for nothing.
pub(crate) const FIXED: &[(&str, &str)] = &[
    ("activedefrag", "yes"),
    ("activerehashing", "yes"),
    ("aof-load-truncated", "yes"),
    ("aof-timestamp-enabled", "no"),
    ("aof-use-rdb-preamble", "yes"),
    ("daemonize", "no"),
    ("io-threads", "1"),
    ("lazyfree-lazy-eviction", "yes"),
    ("lazyfree-lazy-expire", "yes"),
    ("lazyfree-lazy-server-del", "yes"),
    ("lazyfree-lazy-user-del", "yes"),
    ("lazyfree-lazy-user-flush", "yes"),
    ("list-compress-depth", "0"),
    ("no-appendfsync-on-rewrite", "no"),
    ("rdbchecksum", "yes"),
    ("rdbcompression", "no"),
    ("repl-disable-tcp-nodelay", "no"),
    ("repl-diskless-sync", "yes"),
    ("repl-diskless-sync-delay", "0"),
    ("replica-ignore-maxmemory", "yes"),
    ("sanitize-dump-payload", "yes"),
    ("supervised", "no"),
    ("syslog-enabled", "no"),
];

pub(crate) fn fixed_value(name: &[u8]) -> Option<&'static str> {
    FIXED.iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name)).map(|&(_, value)| value)
}

pub(crate) fn is_in_force(name: &[u8], value: &[u8]) -> bool {
    fixed_value(name).is_some_and(|fixed| fixed.as_bytes().eq_ignore_ascii_case(value))
}

pub(crate) fn find(name: &[u8]) -> Option<Foreign> {
    let is_it = |known: &str| known.as_bytes().eq_ignore_ascii_case(name);
    let guard = GUARDS.iter().find(|guard| is_it(guard.name)).map(Foreign::Guard);
    guard.or_else(|| IGNORED.split_ascii_whitespace().find(|known| is_it(known)).map(Foreign::Ignored))
}
