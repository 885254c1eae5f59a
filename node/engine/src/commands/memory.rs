//! MEMORY.

use slotwise_proto::commands::MemoryCommand;
use slotwise_store::memory;

use super::prelude::*;
use crate::client::{Client, Origin};
use crate::engine::Engine;

pub fn handle(command: MemoryCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    match command {
        MemoryCommand::Usage => usage(cx, args, out)?,
        MemoryCommand::Help => return super::help::help(args, out),
        MemoryCommand::Stats => stats(cx.engine, out),
        MemoryCommand::Doctor => out.verbatim(diagnosis(cx.engine)),
        MemoryCommand::MallocStats => {
            let (Breakdown { used, resident, .. }, heap) = (Breakdown::of(cx.engine), memory::heap_bytes());
            let slabs = used.saturating_sub(heap);
            out.verbatim(format!("allocator: mimalloc\nheap: {heap}\nslabs: {slabs}\nresident: {resident}\n"));
        }
        MemoryCommand::Purge => {
            cx.engine.clients.shrink_all();
            cx.engine.keyspace.compact_heap();
            out.ok();
        }
    }
    Ok(())
}

/// What the node's memory is used for, in bytes.
pub struct Breakdown {
    pub used: usize,
    pub peak: usize,
    pub resident: usize,
    pub startup: usize,
    pub backlog: usize,
    pub replicas: usize,
    pub clients: usize,
    pub journal: usize,
}

impl Breakdown {
    pub fn of(engine: &Engine) -> Self {
        let of_clients = |are_replicas| {
            let clients = engine.clients.iter().filter(|it| (it.session.origin == Origin::Replica) == are_replicas);
            clients.map(Client::footprint).sum()
        };
        let used = engine.used_memory();
        Self {
            used,
            peak: used.max(engine.stats.peak_memory),
            resident: engine.process.resident_bytes,
            startup: engine.startup_memory,
            backlog: engine.replication.backlog.len(),
            replicas: of_clients(true),
            clients: of_clients(false),
            journal: engine.keyspace.journal.capacity(),
        }
    }

    pub fn overhead(&self) -> usize {
        self.used.min(self.startup + self.backlog + self.replicas + self.clients + self.journal)
    }

    pub fn dataset(&self) -> usize {
        self.used - self.overhead()
    }

    pub fn dataset_percentage(&self) -> f64 {
        100.0 * ratio(self.dataset(), self.used.saturating_sub(self.startup))
    }

    pub fn peak_percentage(&self) -> f64 {
        100.0 * ratio(self.used, self.peak)
    }

    pub fn fragmentation(&self) -> f64 {
        ratio(self.resident, self.used)
    }
}

fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn stats(engine: &Engine, out: &mut Reply) {
    let (memory, scripts) = (Breakdown::of(engine), &engine.scripts);
    let keys: usize = engine.keyspace.dbs().iter().map(|db| db.len()).sum();
    let sizes = [
        ("peak.allocated", memory.peak),
        ("total.allocated", memory.used),
        ("startup.allocated", memory.startup),
        ("replication.backlog", memory.backlog),
        ("clients.slaves", memory.replicas),
        ("clients.normal", memory.clients),
        ("aof.buffer", memory.journal),
        ("script.VMs", scripts.cache.used_memory() + scripts.functions.used_memory()),
        ("overhead.total", memory.overhead()),
        ("keys.count", keys),
        ("keys.bytes-per-key", memory.dataset().checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", memory.dataset()),
        ("fragmentation.bytes", memory.resident.saturating_sub(memory.used)),
    ];
    let ratios = [
        ("dataset.percentage", memory.dataset_percentage()),
        ("peak.percentage", memory.peak_percentage()),
        ("fragmentation", memory.fragmentation()),
    ];
    out.map(sizes.len() + ratios.len());
    for (name, size) in sizes {
        out.bulk(name);
        out.integer(size);
    }
    for (name, ratio) in ratios {
        out.bulk(name);
        out.double(ratio);
    }
}

fn diagnosis(engine: &Engine) -> String {
    /// Less than this is not worth anyone's attention.
    const NOTABLE: usize = 32 << 20;
    let (memory, limit) = (Breakdown::of(engine), engine.settings.maxmemory);
    let is_much = |bytes: usize| bytes > NOTABLE && bytes > memory.used / 3;
    let findings = [
        (limit > 0 && memory.used > limit / 10 * 9, "Over 90% of maxmemory is in use."),
        (is_much(memory.peak - memory.used), "Much less is in use than at the peak."),
        (
            is_much(memory.resident.saturating_sub(memory.used)),
            "The process holds much more than it uses. Sparse pages are compacted and returned in the background.",
        ),
        (is_much(memory.clients), "Clients' buffers are large: see tot-mem in CLIENT LIST, and maxmemory-clients."),
        (is_much(memory.replicas), "Replicas' buffers are large: a replica is slow, or its network is."),
    ];
    let text: String = findings.iter().filter(|(applies, _)| *applies).map(|(_, text)| format!("{text}\n")).collect();
    if text.is_empty() { "Nothing is amiss with this node's memory.\n".into() } else { text }
}

fn usage(cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let mut options = args.options(3);
    while let Some(option) = options.next_keyword() {
        if &*option != b"SAMPLES" || options.integer()? < 0 {
            return Err(CommandError::Syntax);
        }
    }
    let (keyspace, db) = (&mut cx.engine.keyspace, cx.session.db);
    match keyspace.find(db, args.key(2)) {
        Some(found) => out.integer(keyspace.db(db).footprint(found)),
        None => out.null(),
    }
    Ok(())
}
