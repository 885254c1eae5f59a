//! The binding to the C interpreter, and the only unsafe code of the crate.
//!
//! Lua raises errors with `longjmp`, which must not cross a Rust frame that owns anything. So no call that Rust makes
//! can raise: table access is raw, Lua code is called under protection, and the allocator refuses nothing while Rust
//! is running. A native function returns [`Raised`] instead, and [`enter`] raises once it has returned.
#![allow(unsafe_code)]

mod slots;
mod stack;
mod vm;

use std::ffi::c_int;

pub use mlua_sys::lua_State as State;
pub use stack::{Lua, Name, Type};
pub use vm::{Anchor, Shared, Vm};

/// An error, whose value is on top of the stack.
pub struct Raised;

pub type Outcome<T = ()> = Result<T, Raised>;

/// What a native function returns: how many results it has pushed.
pub type Results = Outcome<usize>;

pub type Native = mlua_sys::lua_CFunction;

/// Makes a [`Native`] of a `fn(Lua) -> Results`.
macro_rules! native {
    ($function:expr) => {{
        extern "C-unwind" fn native(state: *mut $crate::lua::State) -> std::ffi::c_int {
            $crate::lua::enter(state, $function)
        }
        native as $crate::lua::Native
    }};
}

/// Makes a [`Native`] that runs a `fn(Lua) -> Outcome`, and then the stock function that is its first upvalue.
macro_rules! guard {
    ($check:expr) => {{
        extern "C-unwind" fn native(state: *mut $crate::lua::State) -> std::ffi::c_int {
            $crate::lua::enter_guarded(state, $check)
        }
        native as $crate::lua::Native
    }};
}

/// For `native!` alone, which passes on the state that the interpreter gave it.
#[inline(always)]
pub(crate) fn enter(state: *mut State, function: impl Fn(Lua) -> Results + Copy) -> c_int {
    // SAFETY: the interpreter of a `Vm` is calling, so the state outlives the call.
    let lua = unsafe { Lua::new(state) };
    let heap = &lua.shared().heap;
    let before = heap.used.get();
    heap.may_refuse.set(false);
    let results = function(lua).and_then(|count| {
        if heap.used.get() > before.max(heap.limit.get()) { Err(lua.out_of_memory()) } else { Ok(count) }
    });
    heap.may_refuse.set(true);
    match results {
        Ok(count) => count as c_int,
        // SAFETY: the error is on the stack, and no Rust frame that the jump leaves has anything to drop.
        Err(Raised) => unsafe { mlua_sys::lua_error(state) },
    }
}

/// For `guard!` alone.
#[inline(always)]
pub(crate) fn enter_guarded(state: *mut State, check: impl Fn(Lua) -> Outcome + Copy) -> c_int {
    enter(state, move |lua| check(lua).map(|()| 0));
    // SAFETY: the stock function gets the frame that it expects, and if it raises, this one has nothing to drop.
    unsafe { mlua_sys::lua_tocfunction(state, mlua_sys::lua_upvalueindex(1)).map_or(0, |stock| stock(state)) }
}
