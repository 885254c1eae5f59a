//! A Lua thread's stack.
//!
//! Its users keep the C interface's two rules. A frame has twenty free slots, and [`Lua::reserve`] gives more. Bytes
//! that are borrowed from a string are good while the string stays on the stack.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::fmt::Display;

use mlua_sys as ffi;

use super::{Native, Outcome, Raised, Shared};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Nil,
    Boolean,
    Number,
    String,
    Table,
    Function,
    /// `cjson.null`.
    Null,
    Other,
}

/// Strings and tables that the registry keeps at hand, so that using one hashes nothing.
#[derive(Clone, Copy)]
pub enum Name {
    Keys = 1,
    Argv,
    Err,
    Ok,
    Double,
    BigNumber,
    VerbatimString,
    Map,
    Set,
    /// The first of the tables that `sandbox.lua` returns: the writable table behind a script's globals.
    Globals,
    /// The same globals with no stand-ins, for a script that could change none of them.
    BareGlobals,
    /// The globals of a library that is being loaded.
    LoadingGlobals,
    /// The metatable of `_G`, whose `__index` is `Globals` or `LoadingGlobals`.
    GlobalsMetatable,
    /// For each read-only table, the table that holds its contents.
    Contents,
    /// A function that indexes a table, metamethods and all.
    Index,
    ErrorHandler,
}

impl Name {
    pub const STRINGS: [&str; 9] =
        ["KEYS", "ARGV", "err", "ok", "double", "big_number", "verbatim_string", "map", "set"];
}

#[derive(Clone, Copy)]
pub struct Lua {
    pub(super) state: *mut ffi::lua_State,
    shared: *const Shared,
}

/// Calls a function of the C interface that cannot raise.
macro_rules! api {
    ($lua:ident.$function:ident($($argument:expr),*)) => {
        // SAFETY: the state is alive (see `Lua::new`), and the caller keeps this module's rules.
        unsafe { ffi::$function($lua.state, $($argument),*) }
    };
}

impl Lua {
    /// # Safety
    /// `state` is a thread of a `Vm` that outlives the result.
    #[inline]
    pub(super) unsafe fn new(state: *mut ffi::lua_State) -> Self {
        let mut shared = std::ptr::null_mut();
        // SAFETY: the state is alive.
        unsafe { ffi::lua_getallocf(state, &mut shared) };
        Self { state, shared: shared.cast() }
    }

    pub const fn upvalue(number: i32) -> i32 {
        ffi::lua_upvalueindex(number)
    }

    #[inline]
    pub fn shared(&self) -> &Shared {
        // SAFETY: the `Vm` gave the allocator its `Shared`, which outlives the state.
        unsafe { &*self.shared }
    }

    #[inline]
    pub fn set_top(self, top: i32) {
        api!(self.lua_settop(top))
    }

    #[inline]
    pub fn pop(self, count: i32) {
        self.set_top(-count - 1);
    }

    /// Moves the top value to `at`, shifting others up.
    #[inline]
    pub fn insert(self, at: i32) {
        api!(self.lua_insert(at))
    }

    /// Moves the top value to `at`, in place of the one there.
    pub fn replace(self, at: i32) {
        api!(self.lua_replace(at))
    }

    #[inline]
    pub fn has_room(self, slots: usize) -> bool {
        c_int::try_from(slots).is_ok_and(|slots| api!(self.lua_checkstack(slots)) != 0)
    }

    /// Makes room for one more level of a nested value.
    #[inline]
    pub fn reserve(self) -> Outcome {
        if self.has_room(8) { Ok(()) } else { Err(self.fail("stack overflow")) }
    }

    #[inline]
    pub fn type_of(self, at: i32) -> Type {
        match self.tag(at) {
            ffi::LUA_TNIL | ffi::LUA_TNONE => Type::Nil,
            ffi::LUA_TBOOLEAN => Type::Boolean,
            ffi::LUA_TNUMBER => Type::Number,
            ffi::LUA_TSTRING => Type::String,
            ffi::LUA_TTABLE => Type::Table,
            ffi::LUA_TFUNCTION => Type::Function,
            ffi::LUA_TLIGHTUSERDATA => Type::Null,
            _ => Type::Other,
        }
    }

    pub fn type_name(self, at: i32) -> String {
        text(api!(self.luaL_typename(at)))
    }

    #[inline]
    pub fn is_true(self, at: i32) -> bool {
        api!(self.lua_toboolean(at)) != 0
    }

    /// A number, or a string that spells one.
    #[inline]
    pub fn number(self, at: i32) -> Option<f64> {
        self.stacked_number(at).or_else(|| {
            Some(api!(self.lua_tonumber(at))).filter(|&number| number != 0.0 || api!(self.lua_isnumber(at)) != 0)
        })
    }

    /// A string, or a number, which becomes a string where it stands.
    #[inline]
    pub fn bytes<'a>(self, at: i32) -> Option<&'a [u8]> {
        let (start, len) = self.stacked_string(at).unwrap_or_else(|| self.converted_string(at));
        // SAFETY: Lua's strings never move or change.
        (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, len) })
    }

    pub(super) fn converted_string(self, at: i32) -> (*const u8, usize) {
        let mut len = 0;
        (api!(self.lua_tolstring(at, &mut len)).cast(), len)
    }

    #[inline]
    pub fn length(self, table: i32) -> usize {
        api!(self.lua_objlen(table))
    }

    #[inline]
    pub fn push_nil(self) {
        api!(self.lua_pushnil())
    }

    pub fn push_null(self) {
        api!(self.lua_pushlightuserdata(std::ptr::null_mut()))
    }

    #[inline]
    pub fn push_bool(self, value: bool) {
        api!(self.lua_pushboolean(value.into()))
    }

    #[inline]
    pub fn push_number(self, value: impl Into<f64>) {
        let value = value.into();
        api!(self.lua_pushnumber(value))
    }

    #[inline]
    pub fn push_bytes(self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        api!(self.lua_pushlstring(bytes.as_ptr().cast(), bytes.len()));
    }

    #[inline]
    pub fn push_copy(self, at: i32) {
        api!(self.lua_pushvalue(at))
    }

    #[inline]
    pub fn push_named(self, name: Name) {
        self.get_item(ffi::LUA_REGISTRYINDEX, name as i32);
    }

    #[inline]
    pub fn push_table(self, items: usize, fields: usize) {
        const MOST_RESERVED: usize = 1 << 20;
        api!(self.lua_createtable(items.min(MOST_RESERVED) as c_int, fields.min(MOST_RESERVED) as c_int))
    }

    /// Takes the function's `upvalues` off the stack.
    pub fn push_native(self, function: Native, upvalues: i32) {
        api!(self.lua_pushcclosure(function, upvalues))
    }

    /// Pushes numbers that native functions can share as an upvalue.
    pub fn push_cells(self, values: &[i32]) {
        let block = api!(self.lua_newuserdata(size_of_val(values)));
        // SAFETY: the block is new, of this size, and aligned for any type.
        unsafe { std::ptr::copy_nonoverlapping(values.as_ptr(), block.cast(), values.len()) }
    }

    /// The numbers of [`Lua::push_cells`].
    pub fn cells<'a>(self, at: i32) -> &'a [Cell<i32>] {
        assert_eq!(self.tag(at), ffi::LUA_TUSERDATA);
        let block: *mut c_void = api!(self.lua_touserdata(at));
        // SAFETY: `push_cells` makes the only userdata, and it never moves.
        unsafe { std::slice::from_raw_parts(block.cast(), self.length(at) / size_of::<i32>()) }
    }

    /// Replaces the key on top with its value in `table`.
    #[inline]
    pub fn get(self, table: i32) {
        api!(self.lua_rawget_(table))
    }

    #[inline]
    pub fn get_item(self, table: i32, index: i32) {
        api!(self.lua_rawgeti_(table, index))
    }

    /// Pushes a field of the table at a positive index.
    pub fn get_field(self, table: i32, name: impl AsRef<[u8]>) -> Type {
        self.push_bytes(name);
        self.get(table);
        self.type_of(-1)
    }

    /// Pushes a field of the table at a positive index, if it has this type.
    #[inline]
    pub fn find(self, table: i32, name: Name, wanted: Type) -> bool {
        self.push_named(name);
        self.get(table);
        let is_found = self.type_of(-1) == wanted;
        if !is_found {
            self.pop(1);
        }
        is_found
    }

    /// Takes a key and a value off the stack, and puts them in the table below them.
    #[inline]
    pub fn set(self) -> Outcome {
        match self.type_of(-2) {
            Type::Nil => return Err(self.raise("table index is nil")),
            Type::Number if self.number(-2).is_some_and(f64::is_nan) => return Err(self.raise("table index is NaN")),
            _ => api!(self.lua_rawset(-3)),
        }
        Ok(())
    }

    /// Takes a value off the stack, and puts it in the table below it.
    #[inline]
    pub fn set_item(self, index: usize) {
        api!(self.lua_rawseti_(-2, index as c_int))
    }

    /// As [`Lua::set_item`].
    pub fn set_field(self, name: &str) {
        self.push_bytes(name);
        self.insert(-2);
        api!(self.lua_rawset(-3))
    }

    /// As [`Lua::set_item`].
    #[inline]
    pub fn set_named(self, name: Name) {
        self.push_named(name);
        self.insert(-2);
        api!(self.lua_rawset(-3))
    }

    /// Replaces the top value with a table that has it as its one field.
    #[inline]
    pub fn wrap(self, name: Name) {
        self.push_table(0, 1);
        self.insert(-2);
        self.set_named(name);
    }

    /// Calls `visit` with each key and value of the table at a positive index on top. It may pop the value.
    #[inline]
    pub fn for_each_pair(self, table: i32, mut visit: impl FnMut(i32, i32) -> Outcome) -> Outcome {
        self.push_nil();
        let key = self.top();
        while api!(self.lua_next(table)) != 0 {
            visit(key, key + 1)?;
            self.set_top(key);
        }
        Ok(())
    }

    /// Pushes a value's metatable, if it has one.
    #[inline]
    pub fn push_metatable(self, at: i32) -> bool {
        api!(self.lua_getmetatable(at)) != 0
    }

    /// Takes a table off the stack, and makes it the metatable of the table below it.
    pub fn set_metatable(self) {
        api!(self.lua_setmetatable(-2));
    }

    /// Calls the function below `arguments` values. `handler` is the index of the error handler, or 0.
    #[inline]
    pub fn call(self, arguments: i32, results: Option<i32>, handler: i32) -> Outcome {
        self.limited(|| api!(self.lua_pcall(arguments, results.unwrap_or(ffi::LUA_MULTRET), handler)))
    }

    /// Compiles text, never bytecode, and pushes it as a function.
    pub fn compile(self, source: &[u8], name: &CStr) -> Outcome {
        // The parser rejects what is left of a bytecode signature.
        let source = if source.starts_with(b"\x1b") { b"\x01" } else { source };
        // The parser does not anchor the chunk's name, which a collection could free under it.
        api!(self.lua_gc(ffi::LUA_GCSTOP, 0));
        let outcome = self.limited(|| api!(self.luaL_loadbuffer(source.as_ptr().cast(), source.len(), name.as_ptr())));
        api!(self.lua_gc(ffi::LUA_GCRESTART, 0));
        outcome
    }

    /// The bytecode of the Lua function on top.
    pub fn dump(self) -> Vec<u8> {
        unsafe extern "C-unwind" fn append(
            _: *mut super::State,
            part: *const c_void,
            len: usize,
            out: *mut c_void,
        ) -> c_int {
            if len > 0 {
                // SAFETY: `out` is the vector below, and Lua gives `len` bytes.
                unsafe { (*out.cast::<Vec<u8>>()).extend_from_slice(std::slice::from_raw_parts(part.cast(), len)) };
            }
            0
        }
        let mut out = Vec::with_capacity(1024);
        api!(self.lua_dump_(append, (&raw mut out).cast()));
        out
    }

    /// Takes a table off the stack, and makes it the globals of the function below it.
    pub fn set_globals(self) {
        api!(self.lua_setfenv(-2));
    }

    #[inline]
    fn limited(self, protected: impl FnOnce() -> c_int) -> Outcome {
        let heap = &self.shared().heap;
        heap.may_refuse.set(true);
        let status = protected();
        heap.may_refuse.set(false);
        if status == ffi::LUA_OK { Ok(()) } else { Err(Raised) }
    }

    pub(super) fn collect_garbage(self) {
        api!(self.lua_gc(ffi::LUA_GCCOLLECT, 0));
    }

    /// What is known of the function `level` calls out from the running one.
    fn frame(self, level: i32) -> Option<ffi::lua_Debug> {
        // SAFETY: the struct holds integers and raw pointers.
        let mut frame: ffi::lua_Debug = unsafe { std::mem::zeroed() };
        (api!(self.lua_getstack(level, &mut frame)) != 0 && api!(self.lua_getinfo(c"Sln".as_ptr(), &mut frame)) != 0)
            .then_some(frame)
    }

    /// The chunk and line that run `level` calls out, if that is Lua code.
    pub fn position(self, level: i32) -> Option<String> {
        let frame = self.frame(level).filter(|frame| frame.currentline > 0)?;
        Some(format!("{}:{}", text(frame.short_src.as_ptr()), frame.currentline))
    }

    /// An error with this text alone.
    #[cold]
    pub fn raise(self, message: impl AsRef<[u8]>) -> Raised {
        if !self.has_room(4) {
            self.pop(4);
        }
        self.push_bytes(message);
        Raised
    }

    /// An error that starts with the caller's position.
    #[cold]
    pub fn fail(self, message: impl Display) -> Raised {
        self.raise(self.position(1).map_or_else(|| message.to_string(), |at| format!("{at}: {message}")))
    }

    #[cold]
    pub fn out_of_memory(self) -> Raised {
        self.raise("not enough memory")
    }

    #[cold]
    pub fn bad_argument(self, mut at: i32, why: impl Display) -> Raised {
        let frame = self.frame(0).filter(|frame| !frame.name.is_null());
        at -= i32::from(frame.as_ref().is_some_and(|frame| text(frame.namewhat) == "method"));
        let name = frame.map_or("?".into(), |frame| text(frame.name));
        self.fail(format_args!("bad argument #{at} to '{name}' ({why})"))
    }

    #[cold]
    pub fn wrong_type(self, at: i32, wanted: &str) -> Raised {
        self.bad_argument(at, format_args!("{wanted} expected, got {}", self.type_name(at)))
    }

    #[inline]
    pub fn bytes_argument<'a>(self, at: i32) -> Outcome<&'a [u8]> {
        self.bytes(at).ok_or_else(|| self.wrong_type(at, "string"))
    }

    #[inline]
    pub fn number_argument(self, at: i32) -> Outcome<f64> {
        self.number(at).ok_or_else(|| self.wrong_type(at, "number"))
    }

    #[inline]
    pub fn integer_argument_or(self, at: i32, default: i64) -> Outcome<i64> {
        if self.type_of(at) == Type::Nil { Ok(default) } else { self.number_argument(at).map(|number| number as i64) }
    }

    #[inline]
    pub fn table_argument(self, at: i32) -> Outcome {
        if self.type_of(at) == Type::Table { Ok(()) } else { Err(self.wrong_type(at, "table")) }
    }
}

/// A C string that the interpreter gave us.
fn text(start: *const std::ffi::c_char) -> String {
    // SAFETY: each caller has a terminated string that is still alive.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned()
}
