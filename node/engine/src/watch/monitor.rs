//! The lines that MONITOR streams.

use slotwise_proto::commands::Flags;
use slotwise_proto::quoting::push_quoted;

use super::redaction::redacted;
use crate::args::Args;
use crate::client::ClientId;
use crate::context::Context;
use crate::engine::Engine;

impl Context<'_> {
    pub(super) fn show_to_monitors(&mut self, args: Args<'_>, is_in_script: bool) {
        let Engine { watch, clients, settings, .. } = &mut *self.engine;
        if watch.monitors.is_empty() || args.spec.flags.contains(Flags::ADMIN) {
            return;
        }
        let micros = watch.read_clock() / 1000;
        let source = if is_in_script { "lua".into() } else { self.session.address(settings) };
        let mut line =
            format!("{}.{:06} [{} {source}]", micros / 1_000_000, micros % 1_000_000, self.session.db).into_bytes();
        for word in redacted(args) {
            line.push(b' ');
            push_quoted(&mut line, word);
        }
        watch.monitors.iter().for_each(|&monitor| clients.notify(monitor, false, |out| out.line_bytes(b'+', &line)));
    }
}

impl Engine {
    pub(crate) fn set_monitor(&mut self, client: ClientId, is_monitor: bool) {
        self.watch.monitors.retain(|&other| other != client);
        self.watch.monitors.extend(is_monitor.then_some(client));
        self.review_watch();
    }
}
