//! The commonest reads of the stack, made in place: a call to C for each costs as much as a small native function.
//!
//! The layouts are those of the bundled Lua 5.1.5. A debug build checks every read against the C interface.

use std::ffi::{c_int, c_void};

use mlua_sys as ffi;

use super::Lua;

/// The start of `lua_State`.
#[repr(C)]
struct Thread {
    _next: *const c_void,
    _flags: [u8; 3],
    top: *const Slot,
    base: *const Slot,
}

/// `TValue`.
#[repr(C)]
struct Slot {
    payload: Payload,
    tag: c_int,
}

#[repr(C)]
union Payload {
    number: f64,
    string: *const StringHeader,
}

/// `TString`, which the bytes follow.
#[repr(C)]
struct StringHeader {
    _next: *const c_void,
    _flags: [u8; 3],
    _hash: u32,
    len: usize,
}

impl Lua {
    #[inline(always)]
    pub fn top(self) -> i32 {
        let thread = self.state.cast::<Thread>();
        // SAFETY: the state is alive, and both pointers are into its stack.
        unsafe {
            let top = (*thread).top.offset_from((*thread).base) as i32;
            debug_assert_eq!(top, ffi::lua_gettop(self.state));
            top
        }
    }

    /// `None` beyond the top, and for an upvalue.
    #[inline(always)]
    fn slot(self, at: i32) -> Option<*const Slot> {
        let offset = if at > 0 { at - 1 } else { self.top() + at };
        // SAFETY: the state is alive, and the offset is within the running function's frame.
        (0..self.top()).contains(&offset).then(|| unsafe { (*self.state.cast::<Thread>()).base.add(offset as usize) })
    }

    /// One of the `LUA_T` constants.
    #[inline(always)]
    pub(super) fn tag(self, at: i32) -> c_int {
        // SAFETY: the state is alive, and every slot below the top has a tag.
        unsafe {
            let tag = self.slot(at).map_or_else(|| ffi::lua_type(self.state, at), |slot| (*slot).tag);
            debug_assert_eq!(tag, ffi::lua_type(self.state, at));
            tag
        }
    }

    /// A number that is on the stack itself.
    #[inline(always)]
    pub(super) fn stacked_number(self, at: i32) -> Option<f64> {
        let slot = self.slot(at).filter(|_| self.tag(at) == ffi::LUA_TNUMBER)?;
        // SAFETY: the state is alive, and the tag says that the number is there.
        unsafe {
            debug_assert_eq!((*slot).payload.number.to_bits(), ffi::lua_tonumber(self.state, at).to_bits());
            Some((*slot).payload.number)
        }
    }

    /// The start and length of a string that is on the stack itself.
    #[inline(always)]
    pub(super) fn stacked_string(self, at: i32) -> Option<(*const u8, usize)> {
        let slot = self.slot(at).filter(|_| self.tag(at) == ffi::LUA_TSTRING)?;
        // SAFETY: the tag says that the string is there, and the stack keeps it alive.
        let string = unsafe { ((*slot).payload.string.add(1).cast(), (*(*slot).payload.string).len) };
        debug_assert_eq!(string, self.converted_string(at));
        Some(string)
    }
}
