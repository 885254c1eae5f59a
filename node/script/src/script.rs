//! A compiled script or function, and one run of it.

use slotwise_proto::quoting::until_nul;
use slotwise_proto::resp::{Args, Protocol, Reply};

use crate::convert::Writer;
use crate::libraries::COUNTED;
use crate::lua::{Anchor, Lua, Name, Results, Type};
use crate::{Error, Host, ScriptFlags};

pub struct Script {
    /// A function's name, or the SHA-1 of an EVAL script.
    pub name: String,
    pub description: Option<Vec<u8>>,
    /// `None` for an EVAL script without a shebang, which is held to looser rules.
    pub flags: Option<ScriptFlags>,
    pub is_function: bool,
    /// The table that takes `KEYS` and `ARGV`. A function gets them as arguments.
    pub(crate) globals: Option<Name>,
    pub(crate) code: Anchor,
}

impl Script {
    /// Runs the script and writes its reply. The keys and arguments are those of `request`, from the fourth word on.
    ///
    /// Returns whether the reply is an error of the script's own, rather than one that a command gave it.
    pub fn run(
        &self,
        host: &mut dyn Host,
        request: Args<'_>,
        key_count: usize,
        memory_limit: usize,
        out: &mut Reply,
    ) -> bool {
        const HANDLER: i32 = 1;
        self.code.vm.enter(host, memory_limit, |lua| {
            let (run, start) = (&lua.shared().run, out.bytes.len());
            run.protocol.set(Protocol::Resp2);
            lua.push_named(Name::ErrorHandler);
            self.code.push(lua);
            self.pass_arguments(lua, request, key_count);
            let outcome = lua.call(if self.is_function { 2 } else { 0 }, Some(1), HANDLER);
            let outcome = outcome.and_then(|()| lua.spend(0)).and_then(|()| Writer { lua, out, start }.write(2, 0));
            let value = if outcome.is_ok() { 2 } else { lua.top() };
            if outcome.is_err() {
                let Error(mut line) = describe_error(lua);
                if let Some(position) = run.error_position.take() {
                    line.extend(format!(" script: {}, on @{position}.", self.name).bytes());
                }
                out.bytes.truncate(start);
                out.error_bytes(&line);
            }
            out.bytes[start] == b'-'
                && !(lua.type_of(value) == Type::Table && lua.get_field(value, COUNTED) != Type::Nil)
        })
    }

    #[inline]
    fn pass_arguments(&self, lua: Lua, request: Args<'_>, key_count: usize) {
        if let Some(globals) = self.globals {
            lua.push_named(globals);
        }
        for (name, words) in [(Name::Keys, 3..3 + key_count), (Name::Argv, 3 + key_count..request.len())] {
            lua.push_table(words.len(), 0);
            for (index, word) in words.enumerate() {
                lua.push_bytes(request.at(word));
                lua.set_item(index + 1);
            }
            if !self.is_function {
                lua.set_named(name);
            }
        }
        if !self.is_function {
            lua.pop(1);
        }
    }
}

/// The error handler. It leaves the error as it is.
pub(crate) fn note_position(lua: Lua) -> Results {
    const DEEPEST: i32 = 8;
    let mut positions = (1..DEEPEST).filter_map(|level| lua.position(level));
    lua.shared().run.error_position.set(positions.find(|position| !position.starts_with("sandbox:")));
    Ok(1)
}

/// The line for the error on top of the stack.
pub(crate) fn describe_error(lua: Lua) -> Error {
    if let Some(reason) = lua.shared().stop.borrow().clone() {
        return reason;
    }
    let error = lua.top();
    let text = match lua.type_of(error) {
        Type::Table if lua.has_room(4) => {
            lua.get_field(error, "err");
            return Error(lua.bytes(-1).map_or(&b"ERR unknown error"[..], until_nul).into());
        }
        Type::Boolean => lua.is_true(error).to_string().into(),
        _ => lua.bytes(error).map_or_else(|| lua.type_name(error).into(), |text| until_nul(text).to_vec()),
    };
    Error::join(&[b"ERR ", &text])
}
