//! `redis`, also known as `server`: a script's way to the node.

use std::cell::{Cell, RefCell};

use slotwise_proto::number::DoubleBuffer;
use slotwise_proto::quoting::until_nul;
use slotwise_proto::resp::{OwnedArgs, Protocol, Reply};

use super::{define, give};
use crate::convert::push_reply;
use crate::functions::Registration;
use crate::lua::{Lua, Name, Outcome, Raised, Results, Type};

/// Marks the error of a command, which the node's statistics have counted.
pub const COUNTED: &str = "ignore_error_stats_update";
/// A command's weight in [`Lua::spend`].
const COMMAND_WORK: usize = 100;

/// The libraries' state outside Lua.
#[derive(Default)]
pub struct Run {
    /// `redis.setresp`.
    pub protocol: Cell<Protocol>,
    /// Where the error that ended the script was raised.
    pub error_position: Cell<Option<String>>,
    /// Set while a function library loads.
    pub registrations: RefCell<Option<Vec<Registration>>>,
    pub(super) random: Cell<u64>,
    buffers: RefCell<(OwnedArgs, Reply)>,
}

pub fn open(lua: Lua) {
    define(
        lua,
        &[
            ("call", native!(|lua| call(lua, true))),
            ("pcall", native!(|lua| call(lua, false))),
            ("error_reply", native!(error_reply)),
            ("status_reply", native!(status_reply)),
            ("sha1hex", native!(sha1_hex)),
            ("log", native!(log)),
            ("setresp", native!(set_resp)),
            ("set_repl", native!(set_repl)),
            ("acl_check_cmd", native!(check_permission)),
            ("replicate_commands", native!(|lua| answer(lua, true))),
            // What these two do on Redis outside a debugging session.
            ("breakpoint", native!(|lua| answer(lua, false))),
            ("debug", native!(|_| Ok(0))),
        ],
    );
    let [major, minor, patch] = crate::REDIS_VERSION;
    let levels = ["LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"].into_iter().zip(0..);
    let targets = ["REPL_NONE", "REPL_AOF", "REPL_REPLICA", "REPL_ALL"].into_iter().zip(0..);
    let others = [("REPL_SLAVE", 2), ("REDIS_VERSION_NUM", u32::from_be_bytes([0, major, minor, patch]))];
    for (name, value) in levels.chain(targets).chain(others) {
        lua.push_number(value);
        lua.set_field(name);
    }
    lua.push_bytes(format!("{major}.{minor}.{patch}"));
    lua.set_field("REDIS_VERSION");
}

fn answer(lua: Lua, value: bool) -> Results {
    lua.push_bool(value);
    Ok(1)
}

/// An error in the form of an error reply, which carries no position.
#[cold]
pub fn refuse(lua: Lua, line: impl AsRef<[u8]>) -> Raised {
    lua.set_top(0);
    lua.push_bytes(line);
    lua.wrap(Name::Err);
    Raised
}

#[inline]
fn call(lua: Lua, raises: bool) -> Results {
    const KEPT: usize = 64 * 1024;
    lua.spend(COMMAND_WORK)?;
    let run = &lua.shared().run;
    let (request, reply) = &mut *run.buffers.borrow_mut();
    if take_request(lua, request).is_err() {
        return if raises { Err(Raised) } else { Ok(1) };
    }
    reply.bytes.clear();
    reply.protocol = run.protocol.get();
    lua.with_host(|host| host.call(request.args(), reply));
    let (is_error, pushed) = (reply.bytes.first() == Some(&b'-'), push_reply(lua, &mut &reply.bytes[..]));
    if reply.bytes.len() + request.args().wire().len() > KEPT {
        (*request, *reply) = Default::default();
    }
    pushed?;
    if is_error && raises { Err(Raised) } else { Ok(1) }
}

/// Takes all the arguments off the stack.
#[inline]
fn take_request(lua: Lua, request: &mut OwnedArgs) -> Outcome {
    let (count, mut len) = (lua.top(), 0);
    if count == 0 {
        return Err(refuse(lua, "ERR Please specify at least one argument for this redis lib call"));
    }
    request.begin(count as usize);
    for at in 1..=count {
        match lua.type_of(at) {
            Type::String => {
                let word = lua.bytes(at).unwrap_or_default();
                len += word.len();
                if len > i32::MAX as usize {
                    return Err(refuse(lua, "ERR The arguments of a script's command are limited to 2 GiB"));
                }
                request.push(word);
            }
            // Lua's own 14 digits would lose precision. Adding zero drops the sign of -0.
            Type::Number => request.push(DoubleBuffer::default().format(lua.number(at).unwrap_or_default() + 0.0)),
            _ => return Err(refuse(lua, "ERR Lua redis lib command arguments must be strings or integers")),
        }
    }
    lua.set_top(0);
    Ok(())
}

fn check_permission(lua: Lua) -> Results {
    let mut request = OwnedArgs::default();
    take_request(lua, &mut request)?;
    answer(lua, lua.with_host(|host| host.permits(request.args())).map_err(|error| refuse(lua, error.0))?)
}

/// The only argument, if it is a string. Otherwise the result is an error reply.
fn with_text(lua: Lua, name: Name, push: impl FnOnce(&[u8])) -> Results {
    match (lua.top() == 1 && lua.type_of(1) == Type::String).then(|| lua.bytes(1)).flatten() {
        Some(text) => {
            push(text);
            lua.wrap(name);
        }
        None => _ = refuse(lua, "ERR wrong number or type of arguments"),
    }
    Ok(1)
}

fn error_reply(lua: Lua) -> Results {
    with_text(lua, Name::Err, |text| {
        let text = until_nul(text.strip_prefix(b"-").unwrap_or(text));
        let (code, mut rest) =
            memchr::memchr(b' ', text).map_or((&b"ERR"[..], text), |at| (&text[..at], &text[at + 1..]));
        while let [b'\r' | b'\n', kept @ ..] | [kept @ .., b'\r' | b'\n'] = rest {
            rest = kept;
        }
        lua.push_bytes([code, b" ", rest].concat());
    })
}

fn status_reply(lua: Lua) -> Results {
    with_text(lua, Name::Ok, |text| lua.push_bytes(text))
}

fn sha1_hex(lua: Lua) -> Results {
    if lua.top() != 1 {
        return Err(refuse(lua, "ERR wrong number of arguments"));
    }
    let text = lua.bytes(1).unwrap_or_default();
    lua.spend(text.len())?;
    give(lua, crate::cache::digest(text))
}

fn log(lua: Lua) -> Results {
    if lua.top() < 2 {
        return Err(refuse(lua, "ERR redis.log() requires two arguments or more."));
    }
    let level = lua.number(1).ok_or_else(|| refuse(lua, "ERR First argument must be a number (log level)."))?;
    const LONGEST: usize = 1024;
    let words = (2..=lua.top()).filter_map(|at| lua.bytes(at));
    let line: Vec<u8> = words.flat_map(|word| b" ".iter().chain(word)).take(LONGEST).copied().collect();
    let line: String = String::from_utf8_lossy(&line).replace(char::is_control, " ");
    match level as i64 {
        0 => tracing::trace!("script:{line}"),
        1 => tracing::debug!("script:{line}"),
        2 => tracing::info!("script:{line}"),
        3 => tracing::warn!("script:{line}"),
        _ => return Err(refuse(lua, "ERR Invalid log level.")),
    }
    Ok(0)
}

fn only_number(lua: Lua, function: &str) -> Outcome<i64> {
    if lua.top() != 1 {
        return Err(refuse(lua, format!("ERR redis.{function}() requires one argument.")));
    }
    Ok(lua.number(1).unwrap_or_default() as i64)
}

fn set_resp(lua: Lua) -> Results {
    lua.shared().run.protocol.set(match only_number(lua, "setresp")? {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return Err(refuse(lua, "ERR RESP version must be 2 or 3.")),
    });
    Ok(0)
}

/// Every write is journalled whatever a script asks: one that was left out would be lost in a failover.
fn set_repl(lua: Lua) -> Results {
    match only_number(lua, "set_repl")? {
        0..=3 => Ok(0),
        _ => Err(refuse(lua, "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")),
    }
}
