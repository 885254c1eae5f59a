//! What other clients get while a script runs long.

use slotwise_proto::commands::{Flags, FunctionCommand, Id, ScriptCacheCommand, ServerCommand};

use crate::admission::Admission;
use crate::args::{Args, keyword};
use crate::context::Context;
use crate::engine::Engine;
use crate::error::{CommandError, Outcome};

/// The server, as a running script sees it.
pub trait Attendant {
    /// Called every few milliseconds while a script runs. Once [`super::Scripts::is_busy`], it should serve the
    /// other clients, none of whom can then reach the keyspace. It must leave the journal alone.
    fn attend(&mut self, engine: &mut Engine);
}

/// For an engine that has no other clients to look after.
impl Attendant for () {
    fn attend(&mut self, _: &mut Engine) {}
}

#[cold]
pub(crate) fn admit_while_busy(cx: &mut Context<'_>, args: Args<'_>) -> Outcome<Admission> {
    let flags = args.spec.flags;
    if cx.session.origin.is_journal() {
        return Ok(Admission::Later);
    }
    cx.authorize(args)?;
    let is_function = cx.engine.scripts.busy.as_ref().is_some_and(|busy| busy.script.is_function);
    let is_allowed = match args.spec.id {
        Id::ScriptCache(ScriptCacheCommand::Kill) => !is_function,
        Id::Function(FunctionCommand::Kill | FunctionCommand::Stats) => is_function,
        Id::Server(ServerCommand::Shutdown) => args.from(1).any(|word| &*keyword(word) == b"NOSAVE"),
        _ => flags.contains(Flags::ALLOW_BUSY),
    };
    if is_allowed {
        Ok(Admission::Now)
    } else {
        Err(CommandError::Busy(if is_function { "FUNCTION" } else { "SCRIPT" }))
    }
}
