//! The table of settings. A row is a field with its default, then its names, its form and when it may change.
//!
//! To support a Redis directive, add a row here and take its name out of `foreign.rs`.

use std::path::PathBuf;
use std::time::Duration;

use slotwise_net::{ClientAuth, TlsVersions};

use crate::access::{ClientMemory, Permission, Renaming, Renamings};
use crate::cluster::{EndpointType, ReplicationMode, Seed};
use crate::events::{EventClasses, Letters};
use crate::forms::{Bytes, Choice, Compound, FileName, Form, Host, Integer, Millis, Seconds, SecretLines, Text, YesNo};
use crate::network::{CLIENT_AUTH_NAMES, Octal};
use crate::oom_score::{OomScores, OomScoring};
use crate::shutdown::Shutdown;
use crate::values::{AppendFsync, BindAddress, EvictionPolicy, LogLevel, OutputBufferLimits, Primary, SavePoint};
use crate::watching::{LogFormat, Percentiles, SlotMetrics};

const MB: i64 = 1 << 20;
const I32_MAX: i64 = i32::MAX as i64;

settings! {
    /// The TCP port for clients without TLS; 0 for none. In a cluster, no port or address can change while the node runs.
    port: u16 = 6379,
    "port" as Integer(0..=65535), Live;

    /// The addresses to listen on. `*` is every IPv4 address, `::*` every IPv6 address, and one that starts with `-`
    /// is skipped if the machine lacks it.
    bind: Vec<BindAddress> = BindAddress::loopback(),
    "bind" as Compound, Live;

    /// The path of a Unix socket for clients.
    unixsocket: Option<PathBuf> = None,
    "unixsocket" as Text, AtStart;

    /// Its permissions, in octal; 0 for its owner alone.
    unixsocketperm: u32 = 0,
    "unixsocketperm" as Octal, AtStart;

    /// The port for `/metrics`, `/livez` and `/readyz`, in plain HTTP with no password; 0 for none.
    metrics_port: u16 = 0,
    "metrics-port" as Integer(0..=65535), Unlisted;

    /// The TCP port for clients with TLS; 0 for none.
    tls_port: u16 = 0,
    "tls-port" as Integer(0..=65535), Live;

    /// The node's certificate, and then any intermediate ones. TLS files are PEM, and are read again when they change.
    tls_cert_file: Option<PathBuf> = None,
    "tls-cert-file" as Text, Live;

    /// Its private key, unencrypted.
    tls_key_file: Option<PathBuf> = None,
    "tls-key-file" as Text, Live;

    /// The certificate that the node shows when it dials another; empty for `tls-cert-file`.
    tls_client_cert_file: Option<PathBuf> = None,
    "tls-client-cert-file" as Text, Live;

    /// The private key of that certificate.
    tls_client_key_file: Option<PathBuf> = None,
    "tls-client-key-file" as Text, Live;

    /// The certificates whose signature admits a client or another node.
    tls_ca_cert_file: Option<PathBuf> = None,
    "tls-ca-cert-file" as Text, Live;

    /// A folder of more such certificates.
    tls_ca_cert_dir: Option<PathBuf> = None,
    "tls-ca-cert-dir" as Text, Live;

    /// Whether a client must show a certificate: `yes`, `no` or `optional`. On the bus, every node must.
    tls_auth_clients: ClientAuth = ClientAuth::Required,
    "tls-auth-clients" as Choice(CLIENT_AUTH_NAMES), Live;

    /// `TLSv1.2` or `TLSv1.3`; empty for both.
    tls_protocols: TlsVersions = TlsVersions::Both,
    "tls-protocols" as Compound, Live;

    /// Makes a replica dial its primary with TLS.
    tls_replication: bool = false,
    "tls-replication" as YesNo, Live;

    /// Uses TLS for the bus, replication and migration, and tells clients `tls-port` in place of `port`.
    tls_cluster: bool = false,
    "tls-cluster" as YesNo, Live;

    /// While no password is set, refuses clients that are not on loopback.
    protected_mode: bool = true,
    "protected-mode" as YesNo, Live;

    /// The password of the default user, which clients must then give with AUTH or HELLO.
    requirepass: Option<Vec<u8>> = None,
    "requirepass" as Text, Live;

    /// A file that holds `requirepass`. Without either, it comes from `SLOTWISE_REQUIREPASS`.
    requirepass_file: Option<PathBuf> = None,
    "requirepass-file" as Text, Unlisted;

    /// A user and its rules, as for `ACL SETUSER`. Each line adds one.
    users: Vec<Vec<Vec<u8>>> = Vec::new(),
    "user" as SecretLines, Unlisted;

    /// A file of `user` lines, in place of those directives. `ACL LOAD` and `ACL SAVE` use it.
    aclfile: Option<PathBuf> = None,
    "aclfile" as Text, AtStart;

    /// Whether a new user may use every channel (`allchannels`) or none (`resetchannels`).
    acl_pubsub_default: bool = false,
    "acl-pubsub-default" as Choice(&[("allchannels", true), ("resetchannels", false)]), Live;

    /// How many refusals `ACL LOG` keeps.
    acllog_max_len: usize = 128,
    "acllog-max-len" as Integer(0..=i64::MAX), Live;

    /// A command and the name by which clients must call it; `""` takes it away. Each line renames one.
    renamed_commands: Vec<Renaming> = Vec::new(),
    "rename-command" as Renamings, Unlisted;

    /// Who may run `DEBUG`: `no` one, clients on this machine (`local`), or with `yes` anyone whose user may.
    enable_debug_command: Permission = Permission::No,
    "enable-debug-command" as Choice(Permission::NAMES), AtStart;

    /// Who may change `dbfilename` with `CONFIG SET`, in the same words.
    enable_protected_configs: Permission = Permission::No,
    "enable-protected-configs" as Choice(Permission::NAMES), AtStart;

    /// The folder for the node's files. Relative file names in other settings are taken from here.
    dir: PathBuf = ".".into(),
    "dir" as Text, ProtectedAtStart;

    /// Whether the node sets its score for Linux's out-of-memory killer: `no`, `absolute`, or `yes` or `relative` for
    /// a change to the score that it started with.
    oom_score_adj: OomScoring = OomScoring::Off,
    "oom-score-adj" as Choice(OomScoring::NAMES), Live;

    /// That score, for a primary and for a replica. The third number is for Redis's child processes, which we lack.
    oom_scores: OomScores = OomScores([0, 200, 800]),
    "oom-score-adj-values" as Compound, Live;

    /// The number of databases, up to 65,536.
    databases: usize = 16,
    "databases" as Integer(1..=65536), AtStart;

    /// The most clients that may be connected at once.
    maxclients: usize = 10_000,
    "maxclients" as Integer(1..=u32::MAX.into()), Live;

    /// Closes a client that has been idle for this many seconds; 0 never does.
    timeout: Duration = Duration::ZERO,
    "timeout" as Seconds(0..=I32_MAX), Live;

    /// The milliseconds after which a script can be killed, and other clients are told BUSY; 0 is never.
    busy_reply_threshold: Duration = Duration::from_secs(5),
    "busy-reply-threshold" or "lua-time-limit" as Millis(0..=i64::MAX), Live;

    /// The most memory that scripts may take, and apart from them, functions. It is not part of `maxmemory`. In a
    /// container, the default is at most 12% of its memory.
    lua_memory_limit: usize = 1 << 30,
    "lua-memory-limit" as Bytes(MB..=2048 * MB), Live;

    /// The seconds of silence after which TCP probes a new connection; 0 turns probes off.
    tcp_keepalive: Duration = Duration::from_secs(300),
    "tcp-keepalive" as Seconds(0..=I32_MAX), Live;

    /// The length of the kernel's queue of connections that wait to be accepted.
    tcp_backlog: i32 = 511,
    "tcp-backlog" as Integer(0..=I32_MAX), AtStart;

    /// How much to log: `debug`, `verbose`, `notice`, `warning` or `nothing`.
    loglevel: LogLevel = LogLevel::Notice,
    "loglevel" as Choice(LogLevel::NAMES), Live;

    /// `text`, or `json` for an object on each line.
    log_format: LogFormat = LogFormat::Text,
    "log-format" as Choice(LogFormat::NAMES), Unlisted;

    /// The file to which messages are appended; empty for standard output.
    logfile: Option<PathBuf> = None,
    "logfile" as Text, AtStart;

    /// The microseconds from which a command enters `SLOWLOG`; -1 for never. Below 100, every command is timed.
    slowlog_log_slower_than: i64 = 10_000,
    "slowlog-log-slower-than" as Integer(-1..=i64::MAX), Live;

    /// How many commands `SLOWLOG` keeps.
    slowlog_max_len: usize = 128,
    "slowlog-max-len" as Integer(0..=i64::MAX), Live;

    /// How many words of a command it keeps.
    slowlog_entry_max_argc: usize = 32,
    "slowlog-entry-max-argc" as Integer(2..=I32_MAX), Live;

    /// How many bytes of a word it keeps.
    slowlog_entry_max_string_len: usize = 128,
    "slowlog-entry-max-string-len" as Bytes(1..=i64::MAX), Live;

    /// The milliseconds from which `LATENCY` records a stall; 0 for never.
    latency_monitor_threshold: Duration = Duration::ZERO,
    "latency-monitor-threshold" as Millis(0..=i64::MAX), Live;

    /// Keeps the distribution of each command's running time.
    latency_tracking: bool = true,
    "latency-tracking" as YesNo, Live;

    /// The percentiles of it that `INFO latencystats` shows.
    latency_percentiles: Percentiles = Percentiles(vec![50.0, 99.0, 99.9]),
    "latency-tracking-info-percentiles" as Compound, Live;

    /// What `CLUSTER SLOT-STATS` shows besides keys: `no`, `yes`, or some of `cpu`, `net` and `mem`. With `cpu` or `net`
    /// every command is timed.
    slot_stats: SlotMetrics = SlotMetrics::default(),
    "cluster-slot-stats-enabled" as Compound, Live;

    /// The largest argument of a request, and the longest string.
    proto_max_bulk_len: u64 = 512 << 20,
    "proto-max-bulk-len" as Bytes(MB..=i64::MAX), Live;

    /// Closes a client whose unprocessed input grows past this size.
    client_query_buffer_limit: usize = 1 << 30,
    "client-query-buffer-limit" as Bytes(MB..=i64::MAX), Live;

    /// `class hard soft seconds`, for the classes `normal`, `replica` and `pubsub`. Closes a client whose unsent
    /// replies pass the hard size, or stay past the soft size for that long. A size of 0 is no limit.
    client_output_buffer_limit: OutputBufferLimits = OutputBufferLimits::default(),
    "client-output-buffer-limit" as Compound, Live;

    /// The most memory for the buffers of all clients, as a size or a percentage of `maxmemory`. Beyond it, those with
    /// the most are closed. `auto` is a quarter of what the machine or container has; 0 is no limit.
    maxmemory_clients: ClientMemory = ClientMemory::Auto,
    "maxmemory-clients" as Compound, Live;

    /// The most memory for data and clients; 0 is no limit. If it is 0 at the start and the process has a memory
    /// limit, as in a container, it becomes three quarters of that.
    maxmemory: usize = 0,
    "maxmemory" as Bytes(0..=i64::MAX), Live;

    /// What happens at `maxmemory`: `noeviction` refuses writes that need memory. `allkeys-` or `volatile-` (keys with
    /// a deadline) and then `lru`, `lfu`, `lrm` or `random`, or `volatile-ttl`, deletes keys.
    maxmemory_policy: EvictionPolicy = EvictionPolicy::NONE,
    "maxmemory-policy" as Choice(EvictionPolicy::NAMES), Live;

    /// How many keys are looked at for each one that is evicted.
    maxmemory_samples: usize = 5,
    "maxmemory-samples" as Integer(1..=64), Live;

    /// How slowly the LFU counter of a key climbs.
    lfu_log_factor: u32 = 10,
    "lfu-log-factor" as Integer(0..=I32_MAX), Live;

    /// The idle minutes for each step by which an LFU counter falls; 0 for never.
    lfu_decay_time: u32 = 1,
    "lfu-decay-time" as Integer(0..=I32_MAX), Live;

    /// Which changes to keys are published, in Redis's letters, such as `KEA`.
    notify_keyspace_events: EventClasses = EventClasses::empty(),
    "notify-keyspace-events" as Letters, Live;

    /// The most keys that are remembered for clients that cache; 0 is no limit.
    tracking_table_max_keys: usize = 1_000_000,
    "tracking-table-max-keys" as Integer(0..=i64::MAX), Live;

    /// The most fields in a packed hash.
    hash_max_listpack_entries: usize = 512,
    "hash-max-listpack-entries" or "hash-max-ziplist-entries" as Integer(0..=i64::MAX), Live;

    /// The longest field or value in a packed hash.
    hash_max_listpack_value: usize = 64,
    "hash-max-listpack-value" or "hash-max-ziplist-value" as Bytes(0..=i64::MAX), Live;

    /// The most elements in a packed list; or -1 to -5 for a size of 4, 8, 16, 32 or 64 KB.
    list_max_listpack_size: i32 = -2,
    "list-max-listpack-size" or "list-max-ziplist-size" as Integer(i32::MIN.into()..=I32_MAX), Live;

    /// The most members in a set that is stored as an array of integers.
    set_max_intset_entries: usize = 512,
    "set-max-intset-entries" as Integer(0..=i64::MAX), Live;

    /// The most members in a packed set.
    set_max_listpack_entries: usize = 128,
    "set-max-listpack-entries" as Integer(0..=i64::MAX), Live;

    /// The longest member in a packed set.
    set_max_listpack_value: usize = 64,
    "set-max-listpack-value" as Integer(0..=i64::MAX), Live;

    /// The most members in a packed sorted set.
    zset_max_listpack_entries: usize = 128,
    "zset-max-listpack-entries" or "zset-max-ziplist-entries" as Integer(0..=i64::MAX), Live;

    /// The longest member in a packed sorted set.
    zset_max_listpack_value: usize = 64,
    "zset-max-listpack-value" or "zset-max-ziplist-value" as Bytes(0..=i64::MAX), Live;

    /// The most entries in a block of a stream, which is what approximate trimming deletes at once. 0 is no limit.
    stream_node_max_entries: usize = 100,
    "stream-node-max-entries" as Integer(0..=i64::MAX), Live;

    /// The most bytes in such a block, as Redis counts them. 0 is no limit.
    stream_node_max_bytes: usize = 4096,
    "stream-node-max-bytes" as Bytes(0..=i64::MAX), Live;

    /// For how many seconds a stream remembers a message of an idempotent producer, unless `XCFGSET` says otherwise.
    stream_idmp_duration: usize = 100,
    "stream-idmp-duration" as Integer(1..=86_400), Live;

    /// How many messages of each such producer it remembers.
    stream_idmp_maxsize: usize = 100,
    "stream-idmp-maxsize" as Integer(1..=10_000), Live;

    /// The size in bytes beyond which a HyperLogLog takes its dense form.
    hll_sparse_max_bytes: usize = 3000,
    "hll-sparse-max-bytes" as Bytes(0..=i64::MAX), Live;

    /// Runs the node as a member of a cluster.
    cluster_enabled: bool = false,
    "cluster-enabled" as YesNo, AtStart;

    /// The file in which the node keeps its identity and what it knows of the cluster.
    cluster_config_file: PathBuf = "nodes.conf".into(),
    "cluster-config-file" as Text, AtStart;

    /// The port of the cluster bus; 0 for 10000 above `port`, or with `tls-cluster` above `tls-port`.
    cluster_port: u16 = 0,
    "cluster-port" as Integer(0..=65535), AtStart;

    /// What a node must know to use the bus, or to log in to another as a node. It defaults to `masterauth`, or else to `requirepass`.
    cluster_secret: Option<Vec<u8>> = None,
    "cluster-secret" as Text, LiveUnlisted;

    /// A file that holds `cluster-secret`. Without either, it comes from `SLOTWISE_CLUSTER_SECRET`.
    cluster_secret_file: Option<PathBuf> = None,
    "cluster-secret-file" as Text, Unlisted;

    /// The milliseconds of silence after which another node is suspected.
    cluster_node_timeout: Duration = Duration::from_secs(2),
    "cluster-node-timeout" as Millis(0..=i64::MAX), Live;

    /// The address that clients and other nodes are told to use; empty for the one at which this node is reached.
    cluster_announce_ip: Option<String> = None,
    "cluster-announce-ip" as Host::NameOrIp, Live;

    /// The port that clients are told to use; 0 for `port`.
    cluster_announce_port: u16 = 0,
    "cluster-announce-port" as Integer(0..=65535), Live;

    /// The same, with `tls-cluster`; 0 for `cluster-announce-port`, or else `tls-port`.
    cluster_announce_tls_port: u16 = 0,
    "cluster-announce-tls-port" as Integer(0..=65535), Live;

    /// The bus port that other nodes are told to use; 0 for the one that the bus listens on.
    cluster_announce_bus_port: u16 = 0,
    "cluster-announce-bus-port" as Integer(0..=65535), Live;

    /// A host name that is published beside the node's address.
    cluster_announce_hostname: Option<String> = None,
    "cluster-announce-hostname" as Host::Name, Live;

    /// What redirects and slot maps call a node: its `ip`, its `hostname`, or `unknown-endpoint` for the host that the
    /// client already uses.
    cluster_preferred_endpoint_type: EndpointType = EndpointType::Ip,
    "cluster-preferred-endpoint-type" as Choice(EndpointType::NAMES), Live;

    /// `host:port` of nodes to meet whenever this one is alone or misses a peer. Names are resolved each time.
    cluster_seeds: Vec<Seed> = Vec::new(),
    "cluster-seeds" as Compound, Live;

    /// How many shards empty nodes form by themselves, once they have met through `cluster-seeds`; 0 for none. It
    /// has no effect on a cluster that exists.
    cluster_shards: u16 = 0,
    "cluster-shards" as Integer(0..=1000), AtStart;

    /// The replicas of each of those shards.
    cluster_replicas: u16 = 0,
    "cluster-replicas" as Integer(0..=16), AtStart;

    /// `host:port` for clients outside the nodes' network. The node listens on that port too, and tells the clients
    /// that come by it the external address of each node.
    cluster_external_address: Option<Seed> = None,
    "cluster-external-address" as Compound, AtStart;

    /// Refuses all keys while any slot is not served. Off, healthy shards keep serving.
    cluster_require_full_coverage: bool = false,
    "cluster-require-full-coverage" as YesNo, Live;

    /// While one shard owns every slot, shows clients a plain Redis: keys need not share a slot, and nothing redirects.
    cluster_single_shard: bool = false,
    "cluster-single-shard" as YesNo, Live;

    /// The name by which Sentinel-aware clients ask for the primary of a one-shard cluster.
    sentinel_master_name: String = "mymaster".into(),
    "sentinel-master-name" as Text, Live;

    /// `sync` acknowledges a write in a cluster once every in-sync replica has it. `async` waits for none, and a
    /// failover may lose writes. The primary's setting holds for its shard.
    replication_mode: ReplicationMode = ReplicationMode::Sync,
    "replication-mode" as Choice(ReplicationMode::NAMES), Live;

    /// In a cluster, the replica with the lowest number is the first to replace its primary; with 0 it never does.
    replica_priority: u32 = 100,
    "replica-priority" or "slave-priority" as Integer(0..=I32_MAX), Live;

    /// The same as `replica-priority 0`.
    cluster_replica_no_failover: bool = false,
    "cluster-replica-no-failover" or "cluster-slave-no-failover" as YesNo, Live;

    /// The name of the place where this node runs. A shard's voters are spread over zones.
    availability_zone: Option<String> = None,
    "availability-zone" as Host::Name, Live;

    /// Logs every write before it is acknowledged.
    appendonly: bool = true,
    "appendonly" as YesNo, Live;

    /// When the log is forced to disk: `always` (before each reply), `everysec` or `no` (left to the kernel).
    appendfsync: AppendFsync = AppendFsync::EverySec,
    "appendfsync" as Choice(AppendFsync::NAMES), Live;

    /// The start of the names of the log's files.
    appendfilename: String = "appendonly.aof".into(),
    "appendfilename" as FileName, AtStart;

    /// The folder, inside `dir`, that holds the log.
    appenddirname: String = "appendonlydir".into(),
    "appenddirname" as FileName, AtStart;

    /// Rewrites the log when it has grown by this share since the last rewrite; 0 never does.
    auto_aof_rewrite_percentage: u64 = 100,
    "auto-aof-rewrite-percentage" as Integer(0..=I32_MAX), Live;

    /// The size below which the log is not rewritten on its own.
    auto_aof_rewrite_min_size: u64 = 64 << 20,
    "auto-aof-rewrite-min-size" as Bytes(0..=i64::MAX), Live;

    /// The name of the snapshot file.
    dbfilename: String = "dump.rdb".into(),
    "dbfilename" as FileName, Protected;

    /// Pairs of `seconds changes`: takes a snapshot once both have passed. `""` takes none. If it is not given,
    /// Redis's `3600 1 300 100 60 10000` applies while `appendonly` is off.
    save: Option<Vec<SavePoint>> = None,
    "save" as Compound, Live;

    /// Refuses writes while the log is off, there are save points, and the last snapshot failed.
    stop_writes_on_bgsave_error: bool = true,
    "stop-writes-on-bgsave-error" as YesNo, Live;

    /// For rehearsals: a snapshot file takes at least this many microseconds for each key.
    rdb_key_save_delay: u32 = 0,
    "rdb-key-save-delay" as Integer(0..=I32_MAX), LiveUnlisted;

    /// For rehearsals: loading at the start takes this many microseconds more for each key.
    key_load_delay: u32 = 0,
    "key-load-delay" as Integer(0..=I32_MAX), Unlisted;

    /// The most seconds for which a stopping node waits for its replicas to catch up.
    shutdown_timeout: Duration = Duration::from_secs(10),
    "shutdown-timeout" as Seconds(0..=I32_MAX), Live;

    /// How SIGTERM stops the node: `default`, or some of the words of `SHUTDOWN`.
    shutdown_on_sigterm: Shutdown = Shutdown::default(),
    "shutdown-on-sigterm" as Compound, Live;

    /// The same for SIGINT.
    shutdown_on_sigint: Shutdown = Shutdown::default(),
    "shutdown-on-sigint" as Compound, Live;

    /// `host port` of a primary to copy.
    replicaof: Option<Primary> = None,
    "replicaof" or "slaveof" as Compound, AtStart;

    /// The password that a replica gives its primary. The nodes of a cluster use `cluster-secret` instead.
    masterauth: Option<Vec<u8>> = None,
    "masterauth" or "primaryauth" as Text, Live;

    /// A file that holds `masterauth`. Without either, it comes from `SLOTWISE_MASTERAUTH`.
    masterauth_file: Option<PathBuf> = None,
    "masterauth-file" as Text, Unlisted;

    /// The user as which a replica logs in to its primary.
    masteruser: Option<String> = None,
    "masteruser" or "primaryuser" as Text, Live;

    /// The address that a replica's primary reports for it; empty for the one that it connects from.
    replica_announce_ip: Option<String> = None,
    "replica-announce-ip" or "slave-announce-ip" as Host::NameOrIp, Live;

    /// The port that a replica's primary reports for it; 0 for `port`.
    replica_announce_port: u16 = 0,
    "replica-announce-port" or "slave-announce-port" as Integer(0..=65535), Live;

    /// Makes a replica refuse writes from clients.
    replica_read_only: bool = true,
    "replica-read-only" or "slave-read-only" as YesNo, Live;

    /// Lets a replica answer reads while it has no link to its primary.
    replica_serve_stale_data: bool = true,
    "replica-serve-stale-data" or "slave-serve-stale-data" as YesNo, Live;

    /// How much of the latest writes is kept, so that a replica can reconnect without a full copy.
    repl_backlog_size: usize = 1 << 20,
    "repl-backlog-size" as Bytes(1..=i64::MAX), Live;

    /// The seconds of silence after which a replication link is dropped.
    repl_timeout: Duration = Duration::from_secs(60),
    "repl-timeout" as Seconds(1..=I32_MAX), Live;

    /// The seconds between a primary's pings to its replicas.
    repl_ping_replica_period: Duration = Duration::from_secs(10),
    "repl-ping-replica-period" or "repl-ping-slave-period" as Seconds(1..=I32_MAX), Live;

    /// Refuses writes while fewer replicas than this are within `min-replicas-max-lag`.
    min_replicas_to_write: usize = 0,
    "min-replicas-to-write" or "min-slaves-to-write" as Integer(0..=I32_MAX), Live;

    /// The seconds since its last acknowledgement for which a replica counts towards `min-replicas-to-write`.
    min_replicas_max_lag: Duration = Duration::from_secs(10),
    "min-replicas-max-lag" or "min-slaves-max-lag" as Seconds(0..=I32_MAX), Live;
}
