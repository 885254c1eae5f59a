//! CLIENT TRACKING and its companions.

use crate::client::ClientId;
use crate::commands::prelude::*;
use crate::tracking::{Scope, Tracker};

#[derive(Default)]
struct Options<'a> {
    redirect: Option<ClientId>,
    prefixes: Vec<&'a [u8]>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
}

impl<'a> Options<'a> {
    fn parse(cx: &Context<'_>, args: Args<'a>) -> Outcome<Self> {
        let (mut parsed, mut options) = (Self::default(), args.options(3));
        while let Some(option) = options.next_keyword() {
            match &*option {
                b"REDIRECT" if parsed.redirect.is_some() && options.remaining() > 0 => {
                    return Err(CommandError::SecondRedirect);
                }
                b"REDIRECT" => {
                    let found = cx.engine.clients.find_number(options.integer()?, cx.session.id);
                    parsed.redirect = Some(found.ok_or(CommandError::NoRedirectTarget)?);
                }
                b"PREFIX" => parsed.prefixes.push(options.value()?),
                b"BCAST" => parsed.broadcast = true,
                b"OPTIN" => parsed.opt_in = true,
                b"OPTOUT" => parsed.opt_out = true,
                b"NOLOOP" => parsed.no_loop = true,
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(parsed)
    }

    fn scope(&self, old: Option<Scope>) -> Outcome<Scope> {
        if !self.broadcast && !self.prefixes.is_empty() {
            return Err(CommandError::PrefixWithoutBroadcast);
        }
        if old.is_some_and(|old| (old == Scope::Broadcast) != self.broadcast) {
            return Err(CommandError::TrackingModeSwitch("BCAST mode on/off"));
        }
        match (self.broadcast, self.opt_in, self.opt_out, old) {
            (true, false, false, _) => Ok(Scope::Broadcast),
            (true, ..) => Err(CommandError::OptWithBroadcast),
            (_, true, true, _) => Err(CommandError::OptInAndOut),
            (_, true, _, Some(Scope::OptOut)) | (_, _, true, Some(Scope::OptIn)) => {
                Err(CommandError::TrackingModeSwitch("OPTIN/OPTOUT mode"))
            }
            (_, true, ..) => Ok(Scope::OptIn),
            (_, _, true, _) => Ok(Scope::OptOut),
            _ => Ok(Scope::Reads),
        }
    }

    fn check_overlaps(&self, old: Option<&Tracker>) -> Outcome {
        for (at, &prefix) in self.prefixes.iter().enumerate() {
            let existing = old.iter().flat_map(|old| &old.prefixes).map(|other| (&**other, "an existing"));
            let provided = self.prefixes[at + 1..].iter().map(|&other| (other, "another provided"));
            if let Some((other, which)) =
                existing.chain(provided).find(|(other, _)| other.starts_with(prefix) || prefix.starts_with(other))
            {
                let middle = [prefix, b"' overlaps with ", which.as_bytes(), b" prefix '", other].concat();
                return Err(CommandError::quoting(
                    "ERR Prefix '",
                    &middle,
                    "'. Prefixes for a single client must not overlap.",
                ));
            }
        }
        Ok(())
    }
}

pub fn tracking(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    /// Prefixes are compared in pairs.
    const MAX_PREFIXES: usize = 4096;
    let (options, id) = (Options::parse(cx, args)?, cx.session.id);
    if !super::on_or_off(args.at(2))? {
        stop(cx);
        return Ok(());
    }
    let tracking = &mut cx.engine.tracking;
    let old = tracking.trackers.get(&id);
    let scope = options.scope(old.map(|old| old.scope))?;
    if options.prefixes.len() + old.map_or(0, |old| old.prefixes.len()) > MAX_PREFIXES {
        return Err(CommandError::TooManyPrefixes(MAX_PREFIXES));
    }
    options.check_overlaps(old)?;

    let tracker = tracking.trackers.entry(id).or_default();
    let prefixes = std::mem::take(&mut tracker.prefixes);
    *tracker = Tracker {
        scope,
        redirect: options.redirect,
        skips_own_writes: options.no_loop,
        prefixes,
        ..Tracker::default()
    };
    let everything = (options.broadcast && options.prefixes.is_empty()).then_some(&b""[..]);
    options.prefixes.into_iter().chain(everything).for_each(|prefix| tracking.add_prefix(id, prefix));
    (cx.session.is_tracking, cx.engine.keyspace.observers.is_tracked) = (true, true);
    Ok(())
}

pub fn stop(cx: &mut Context<'_>) {
    cx.session.is_tracking = false;
    cx.engine.stop_tracking(cx.session.id);
}

pub fn caching(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let tracker = cx.engine.tracking.trackers.get_mut(&cx.session.id).ok_or(CommandError::CachingWithoutTracking)?;
    match (&*keyword(args.at(2)), tracker.scope) {
        (b"YES", Scope::OptIn) | (b"NO", Scope::OptOut) => tracker.is_inverted = true,
        (b"YES", _) => return Err(CommandError::CachingInWrongMode("YES", "OPTIN")),
        (b"NO", _) => return Err(CommandError::CachingInWrongMode("NO", "OPTOUT")),
        _ => return Err(CommandError::Syntax),
    }
    Ok(())
}

/// The id that invalidations go to: 0 for the client itself, and -1 if it does not track.
pub fn redirect(tracker: Option<&Tracker>) -> i64 {
    tracker.map_or(-1, |tracker| tracker.redirect.map_or(0, |target| target.number as i64))
}

pub fn info(tracker: Option<&Tracker>, out: &mut Reply) {
    let flags = tracker.map_or(vec![(true, "off")], |tracker| {
        let (opt_in, opt_out) = (tracker.scope == Scope::OptIn, tracker.scope == Scope::OptOut);
        vec![
            (true, "on"),
            (tracker.scope == Scope::Broadcast, "bcast"),
            (opt_in, "optin"),
            (opt_in && tracker.is_inverted, "caching-yes"),
            (opt_out, "optout"),
            (opt_out && tracker.is_inverted, "caching-no"),
            (tracker.skips_own_writes, "noloop"),
            (tracker.is_redirect_broken, "broken_redirect"),
        ]
    });
    out.map(3);
    out.bulk("flags");
    out.counted(Reply::set, |out| {
        flags.iter().filter(|(is_set, _)| *is_set).inspect(|(_, name)| out.bulk(name)).count()
    });
    out.bulk("redirect");
    out.integer(redirect(tracker));
    out.bulk("prefixes");
    let mut prefixes: Vec<_> = tracker.iter().flat_map(|tracker| &tracker.prefixes).collect();
    prefixes.sort_unstable();
    out.bulks(prefixes);
}
