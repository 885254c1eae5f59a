//! One run of a script: the checks on the commands that it calls, and the watch on its time.

use std::rc::Rc;
use std::time::{Duration, Instant};

use slotwise_proto::commands::{ConnectionCommand, Flags, Id, Spec};
use slotwise_proto::resp::{self, Reply};
use slotwise_proto::slot::Slot;
use slotwise_script::{Error, Host, Script, ScriptFlags};
use slotwise_store::Key;

use super::Busy;
use crate::admission::{self, Admission};
use crate::args::{Args, Call, HashedKey};
use crate::context::Context;
use crate::dispatch;
use crate::error::{CommandError, Outcome};
use crate::renaming;

const ATTENDANCE_INTERVAL: Duration = Duration::from_millis(2);

struct Run<'r, 'a> {
    cx: &'r mut Context<'a>,
    script: &'r Rc<Script>,
    request: Args<'r>,
    is_read_only: bool,
    has_written: bool,
    /// The slot of the keys so far, if the script is held to one.
    slot: Option<Slot>,
    /// When the script first polled, and when the server was last called. Most scripts end before they poll.
    times: Option<(Instant, Instant)>,
}

pub(crate) fn run(
    cx: &mut Context<'_>,
    script: &Rc<Script>,
    args: Args<'_>,
    key_count: usize,
    out: &mut Reply,
) -> Outcome {
    let (flags, is_ro_form) = (script.flags.unwrap_or_default(), args.spec.flags.contains(Flags::READ_ONLY));
    if flags.contains(ScriptFlags::NO_CLUSTER)
        && cx.engine.cluster.as_ref().is_some_and(|it| !it.is_plain(&cx.engine.settings))
    {
        return Err(CommandError::NoClusterScript);
    }
    if is_ro_form && script.flags.is_some() && !flags.contains(ScriptFlags::NO_WRITES) {
        return Err(CommandError::WriteScriptInRoForm);
    }
    let saved = (cx.session.db, cx.session.reads_from_replica, cx.is_nested);
    let (is_read_only, memory_limit) =
        (is_ro_form || flags.contains(ScriptFlags::NO_WRITES), cx.engine.settings.lua_memory_limit);
    cx.is_nested = true;
    let mut run =
        Run { cx, script, request: args, is_read_only, has_written: false, slot: args.slots().next(), times: None };
    let start = out.bytes.len();
    let has_failed = script.run(&mut run, *args, key_count, memory_limit, out);
    (cx.session.db, cx.session.reads_from_replica, cx.is_nested) = saved;
    cx.is_journalled = true;
    cx.engine.watch.tally(args.spec).failures += u64::from(out.bytes[start] == b'-');
    if has_failed {
        cx.engine.stats.count_error(&out.bytes[start..]);
    }
    if cx.engine.scripts.busy.take().is_some() {
        tracing::warn!("script {} has ended", script.name);
        cx.engine.clients.unpark_all();
    }
    Ok(())
}

impl Run<'_, '_> {
    fn declares(&self, flag: ScriptFlags) -> bool {
        self.script.flags.is_some_and(|flags| flags.contains(flag))
    }

    #[inline]
    fn admit(&mut self, args: Args<'_>) -> Outcome {
        let (flags, id) = (args.spec.flags, args.spec.id);
        // The cluster's changes are answered later, by the bus.
        if flags.contains(Flags::NO_SCRIPT) || (flags.contains(Flags::ADMIN) && matches!(id, Id::Cluster(_))) {
            return Err(CommandError::NotInScript);
        }
        if self.cx.session.origin.is_journal() {
            return Ok(());
        }
        self.cx.authorize(args).map_err(|error| {
            CommandError::quoting(
                "ERR ACL failure in script: ",
                error.to_string().trim_start_matches("NOPERM ").as_bytes(),
                "",
            )
        })?;
        let writes = flags.contains(Flags::WRITE);
        if self.is_read_only && args.spec.may_replicate() {
            return Err(CommandError::WriteInReadOnlyScript);
        }
        self.check_place(args)?;
        // Once a script has written, refusing it would leave its work half done.
        if writes && !self.has_written {
            if flags.contains(Flags::DENY_OOM) && self.cx.engine.scripts.is_out_of_memory {
                return Err(CommandError::OutOfMemory);
            }
            admission::check_capacity(self.cx, args)?;
            self.has_written = true;
        } else if flags.contains(Flags::DENY_OOM) && self.cx.engine.keyspace.db(self.cx.session.db).is_full() {
            return Err(CommandError::DatabaseFull);
        }
        Ok(())
    }

    #[inline]
    fn check_place(&mut self, args: Args<'_>) -> Outcome {
        let (engine, db) = (&*self.cx.engine, self.cx.session.db);
        match admission::check_place(self.cx, args) {
            Ok(Admission::Now) => {}
            Ok(Admission::Later)
            | Err(
                CommandError::Moved(..)
                | CommandError::Ask(..)
                | CommandError::TryAgain
                | CommandError::SlotChangingHands,
            ) => {
                return Err(CommandError::NonLocalKeyInScript);
            }
            Err(CommandError::CrossSlot) => return Err(CommandError::CrossSlotCommandInScript(args.spec.name)),
            Err(CommandError::PrimaryDown) => return Err(CommandError::StaleInScript),
            Err(error) => return Err(error),
        }
        let is_held = self.script.flags.is_some() && !self.declares(ScriptFlags::ALLOW_CROSS_SLOT_KEYS) && db == 0;
        if let Some(cluster) = engine.cluster.as_ref().filter(|_| is_held) {
            let slot = cluster.common_slot(&engine.settings, self.slot.into_iter().chain(args.slots()));
            self.slot = slot.map_err(|_| CommandError::CrossSlotScript)?;
        }
        Ok(())
    }

    fn call_resolved(&mut self, spec: &'static Spec, words: resp::Args<'_>, out: &mut Reply) -> Outcome {
        let mut keys = std::mem::take(&mut self.cx.engine.scripts.keys);
        keys.clear();
        spec.for_each_key(words, |position| keys.push(HashedKey::new(position, Key::new(words.at(position)))));
        let call = Call::new(spec, words, &keys);
        let args = call.args();
        let outcome = self.admit(args).map(|()| match spec.id {
            // The caller may be subscribed, and the script is not.
            Id::Connection(ConnectionCommand::Ping) if words.len() == 1 => out.simple("PONG"),
            _ => dispatch::call(self.cx, args, out),
        });
        self.cx.engine.scripts.keys = keys;
        outcome
    }

    fn attend(&mut self, started: Instant, now: Instant) {
        let (threshold, engine) = (self.cx.engine.settings.busy_reply_threshold, &mut *self.cx.engine);
        if !engine.scripts.is_busy() && !threshold.is_zero() && now - started >= threshold {
            tracing::warn!("script {} has run for {threshold:?}, so other clients are told BUSY", self.script.name);
            let (script, request) = (Rc::clone(self.script), (*self.request).to_owned());
            engine.scripts.busy =
                Some(Busy { script, request, started, has_written: false, is_killed: false, is_shutting_down: false });
        }
        engine.scripts.busy.iter_mut().for_each(|busy| busy.has_written = self.has_written);
        if let Some(attendant) = &mut self.cx.attendant {
            // Time stands still for a script, so that no key expires half way through it.
            let time = engine.time;
            attendant.attend(engine);
            engine.set_time(time);
            engine.adopt_viewpoint(self.cx.session);
        }
    }
}

impl Host for Run<'_, '_> {
    fn call(&mut self, words: resp::Args<'_>, out: &mut Reply) {
        let settings = &self.cx.engine.settings;
        let translated = renaming::translate(settings, words);
        let words = translated.as_ref().map_or(words, |request| request.args());
        let start = out.bytes.len();
        out.ceiling = settings.lua_memory_limit;
        let mut outcome = match dispatch::resolve(words) {
            Some(spec) if translated.is_none() && renaming::is_hidden(settings, self.cx.session, spec) => {
                Err(CommandError::UnknownInScript)
            }
            Some(spec) => self.call_resolved(spec, words, out),
            None if dispatch::find(words).is_some() => Err(CommandError::ArityInScript),
            None => Err(CommandError::UnknownInScript),
        };
        if out.has_overflowed() {
            out.bytes.truncate(start);
            outcome = Err(CommandError::ReplyTooLargeForScript);
        }
        if let Err(error) = outcome {
            dispatch::find(words).inspect(|spec| self.cx.engine.watch.tally(spec).rejections += 1);
            dispatch::write_error(self.cx, &error, out);
        }
    }

    fn permits(&mut self, words: resp::Args<'_>) -> Result<bool, Error> {
        match dispatch::find(words) {
            None => Err("ERR Invalid command passed to redis.acl_check_cmd()".into()),
            Some(spec) if !spec.accepts(words.len()) => {
                Err("ERR Wrong number of args for redis.acl_check_cmd()".into())
            }
            Some(spec) => Ok(self.cx.user().check(spec, words).is_ok()),
        }
    }

    fn poll(&mut self) -> Result<(), Error> {
        let now = Instant::now();
        let (started, attended) = *self.times.get_or_insert((now, now));
        if now - attended >= ATTENDANCE_INTERVAL {
            self.times = Some((started, now));
            self.attend(started, now);
        }
        // The script's own time is not that of the next command that it calls.
        self.cx.engine.watch.read_clock();
        match &self.cx.engine.scripts.busy {
            Some(Busy { is_killed: true, .. }) => Err("ERR Script killed by user with SCRIPT KILL...".into()),
            _ => Ok(()),
        }
    }
}
