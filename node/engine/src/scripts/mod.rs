//! Scripts in the engine: whether one may start, the commands that it calls, and other clients while it runs long.

mod busy;
mod host;

use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

pub use busy::Attendant;
pub(crate) use busy::admit_while_busy;
pub(crate) use host::run;
use slotwise_proto::commands::{self, Flags, ScriptCommand, Spec};
use slotwise_proto::resp::OwnedArgs;
use slotwise_script::{Cache, Functions, Script, ScriptFlags, declared_flags};

use crate::admission::{self, Admission};
use crate::args::{Args, HashedKey};
use crate::client::Origin;
use crate::context::Context;

use crate::engine::Engine;
use crate::error::{CommandError, Outcome};
use crate::eviction::Room;

#[derive(Default)]
pub struct Scripts {
    pub(crate) cache: Cache,
    pub functions: Functions,
    /// The script that has run for so long that other clients are answered meanwhile.
    pub(crate) busy: Option<Busy>,
    /// Whether memory was short when the last script was admitted.
    is_out_of_memory: bool,
    /// The keys of the command that a script is calling.
    keys: Vec<HashedKey>,
}

pub(crate) struct Busy {
    pub script: Rc<Script>,
    pub request: OwnedArgs,
    pub started: Instant,
    pub has_written: bool,
    pub is_killed: bool,
    pub is_shutting_down: bool,
}

impl Scripts {
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.busy.is_some()
    }

    /// Whether `SHUTDOWN NOSAVE` has come while a script is busy.
    pub fn is_shutting_down(&self) -> bool {
        self.busy.as_ref().is_some_and(|busy| busy.is_shutting_down)
    }
}

impl Engine {
    pub(crate) fn adopt_libraries(&mut self, sources: &[Arc<[u8]>]) {
        self.scripts.functions = Functions::from_sources(sources).expect("a dataset's libraries have loaded before");
    }
}

impl From<slotwise_script::Error> for CommandError {
    fn from(error: slotwise_script::Error) -> Self {
        Self::Quoting(error.0.into())
    }
}

/// A script is admitted as a command that has the flags that it declares.
pub(crate) fn admit(cx: &mut Context<'_>, command: ScriptCommand, args: Args<'_>) -> Outcome<Admission> {
    use ScriptCommand::*;
    let scripts = &cx.engine.scripts;
    // A script that cannot be found is left to the handler.
    let declared = match command {
        Eval | EvalRo => declared_flags(args.at(1)).ok().flatten(),
        EvalSha | EvalShaRo => scripts.cache.get(args.at(1)).and_then(|script| script.flags),
        FCall | FCallRo => scripts.functions.get(args.at(1)).and_then(|script| script.flags),
    };
    let declares = |flag| declared.is_some_and(|flags| flags.contains(flag));
    let may_write = !declares(ScriptFlags::NO_WRITES) && !args.spec.flags.contains(Flags::READ_ONLY);
    let is_write = may_write && declared.is_some();
    let stand_in =
        stand_in(is_write, is_write && !declares(ScriptFlags::ALLOW_OOM), declares(ScriptFlags::ALLOW_STALE));
    let admission = admission::admit_by_flags(cx, args.with_spec(stand_in))?;
    if may_write && cx.session.origin == Origin::Client && cx.engine.is_pausing_writes() {
        return Ok(Admission::Later);
    }
    // One without a shebang may yet turn out to write, and nothing is evicted once it has begun.
    cx.engine.scripts.is_out_of_memory =
        may_write && declared.is_none() && cx.engine.make_room(args.wire().len()) == Room::None;
    Ok(admission)
}

/// The row of EVAL with other flags.
fn stand_in(writes: bool, needs_memory: bool, allows_stale: bool) -> &'static Spec {
    static ROWS: LazyLock<[Spec; 8]> = LazyLock::new(|| {
        std::array::from_fn(|bits| {
            let mut spec = *commands::lookup(b"eval").expect("EVAL is in the table");
            spec.flags = if bits & 1 == 0 { Flags::READ_ONLY } else { Flags::WRITE };
            spec.flags.set(Flags::DENY_OOM, bits & 2 != 0);
            spec.flags.set(Flags::STALE, bits & 4 != 0);
            spec
        })
    });
    &ROWS[usize::from(writes) | usize::from(needs_memory) << 1 | usize::from(allows_stale) << 2]
}
