//! An interpreter: its heap, its link to the host, and the hook that lets the host stop it.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::ptr::NonNull;
use std::rc::Rc;

use mimalloc::MiMalloc;
use mlua_sys as ffi;

use super::{Lua, Name, Outcome, enter};
use crate::libraries::{self, Run};
use crate::{Error, Host};

/// The instructions, or like amounts of native work, between two polls of the host.
const POLL_INTERVAL: usize = 2000;
/// Below this size, the incremental collector is left to itself.
const SMALL_HEAP: usize = 4 << 20;

/// Lua's memory. It bypasses the node's count, so that a script's garbage evicts no key.
#[derive(Default)]
pub struct Heap {
    pub(super) used: Cell<usize>,
    pub(super) limit: Cell<usize>,
    /// Only while the interpreter runs, and not Rust.
    pub(super) may_refuse: Cell<bool>,
    after_collection: Cell<usize>,
}

/// What native functions can reach.
#[derive(Default)]
pub struct Shared {
    pub(super) heap: Heap,
    host: Cell<Option<NonNull<dyn Host>>>,
    work: Cell<usize>,
    /// Why the host has ended the script.
    pub stop: RefCell<Option<Error>>,
    pub run: Run,
}

pub struct Vm {
    main: Lua,
    /// The state points to it.
    shared: Rc<Shared>,
}

impl Vm {
    pub fn new() -> Rc<Self> {
        let shared = Rc::new(Shared::default());
        shared.heap.limit.set(usize::MAX);
        // SAFETY: `shared` is dropped after the state is closed. The allocator refuses nothing yet, so opening the
        // stock libraries cannot raise.
        let main = unsafe {
            let state = ffi::lua_newstate(allocate, Rc::as_ptr(&shared).cast_mut().cast());
            for open in [ffi::luaopen_base, ffi::luaopen_table, ffi::luaopen_string, ffi::luaopen_math, ffi::luaopen_os]
            {
                ffi::lua_pushcfunction(state, open);
                ffi::lua_call(state, 0, 0);
            }
            Lua::new(state)
        };
        Name::STRINGS.iter().for_each(|name| main.push_bytes(name));
        main.push_copy(ffi::LUA_GLOBALSINDEX);
        assert!(libraries::open(main).is_ok(), "the sandbox is built from fixed code");
        main.replace(ffi::LUA_GLOBALSINDEX);
        main.push_copy(ffi::LUA_REGISTRYINDEX);
        main.insert(1);
        (1..=Name::ErrorHandler as usize).rev().for_each(|name| {
            main.push_copy(1);
            main.insert(-2);
            main.set_item(name);
            main.pop(1);
        });
        main.set_top(0);
        main.collect_garbage();
        main.poll_every(POLL_INTERVAL);
        Rc::new(Self { main, shared })
    }

    pub fn used_memory(&self) -> usize {
        self.shared.heap.used.get()
    }

    /// Does `work` on an empty stack, with a host and a limit on the heap.
    #[inline]
    pub fn enter<T>(&self, host: &mut dyn Host, memory_limit: usize, work: impl FnOnce(Lua) -> T) -> T {
        let (shared, heap) = (&self.shared, &self.shared.heap);
        // SAFETY: only the lifetime changes, and the pointer is taken back before that ends.
        let host = unsafe { std::mem::transmute::<NonNull<dyn Host + '_>, NonNull<dyn Host>>(NonNull::from(host)) };
        shared.host.set(Some(host));
        heap.limit.set(memory_limit);
        let outcome = work(self.main);
        shared.host.set(None);
        shared.stop.take();
        self.main.set_top(0);
        // Lua 5.1 does not collect when it runs out, so one script's garbage must not be left to starve the next.
        if heap.used.get() > (2 * heap.after_collection.get()).max(SMALL_HEAP).min(memory_limit / 2) {
            self.main.collect_garbage();
            heap.after_collection.set(heap.used.get());
        }
        outcome
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: nothing is running, since that borrows the `Vm`.
        unsafe { ffi::lua_close(self.main.state) }
    }
}

/// Keeps a Lua value from being collected.
pub struct Anchor {
    pub vm: Rc<Vm>,
    index: i32,
}

impl Anchor {
    /// Takes the top value off the stack of a thread of `vm`.
    pub fn new(vm: &Rc<Vm>, lua: Lua) -> Self {
        // SAFETY: the thread is alive, and Rust is running, so this cannot raise.
        Self { vm: Rc::clone(vm), index: unsafe { ffi::luaL_ref(lua.state, ffi::LUA_REGISTRYINDEX) } }
    }

    #[inline]
    pub fn push(&self, lua: Lua) {
        lua.get_item(ffi::LUA_REGISTRYINDEX, self.index);
    }
}

impl Drop for Anchor {
    fn drop(&mut self) {
        // SAFETY: as in `new`.
        unsafe { ffi::luaL_unref(self.vm.main.state, ffi::LUA_REGISTRYINDEX, self.index) }
    }
}

impl Lua {
    #[inline]
    pub fn with_host<T>(self, work: impl FnOnce(&mut dyn Host) -> T) -> T {
        let slot = &self.shared().host;
        let mut host = slot.take().expect("scripts run inside Vm::enter");
        // SAFETY: `Vm::enter` holds the borrow, and the pointer is out of its slot while it is in use.
        let outcome = work(unsafe { host.as_mut() });
        slot.set(Some(host));
        outcome
    }

    /// Accounts for native work, in units of about an instruction, which the hook cannot see. Every native loop
    /// that can outlast or outgrow its input calls this.
    #[inline]
    pub fn spend(self, units: usize) -> Outcome {
        self.charge(units);
        if self.shared().work.get() < POLL_INTERVAL { Ok(()) } else { self.check_size(0).and_then(|()| self.poll()) }
    }

    /// Adds to what the next [`Lua::spend`] accounts for.
    #[inline]
    pub fn charge(self, units: usize) {
        let work = &self.shared().work;
        work.set(work.get().saturating_add(units));
    }

    /// Checks that a buffer of this many bytes fits beside the heap.
    #[inline]
    pub fn check_size(self, len: usize) -> Outcome {
        let heap = &self.shared().heap;
        if heap.used.get().saturating_add(len) > heap.limit.get() { Err(self.out_of_memory()) } else { Ok(()) }
    }

    #[cold]
    pub fn poll(self) -> Outcome {
        let shared = self.shared();
        if !self.is_stopping() {
            shared.stop.replace(self.with_host(|host| host.poll()).err());
        }
        match &*shared.stop.borrow() {
            // From here on every instruction and every command raises, so catching the error gains nothing.
            Some(reason) => {
                shared.work.set(POLL_INTERVAL);
                self.poll_every(1);
                Err(self.raise(&reason.0))
            }
            None => {
                shared.work.set(0);
                Ok(())
            }
        }
    }

    pub fn is_stopping(self) -> bool {
        self.shared().stop.borrow().is_some()
    }

    /// Coroutines inherit the hook of the thread that makes them.
    fn poll_every(self, instructions: usize) {
        extern "C-unwind" fn hook(state: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
            enter(state, |lua| {
                lua.poll_every(POLL_INTERVAL);
                lua.poll().map(|()| 0)
            });
        }
        // SAFETY: the thread is alive.
        unsafe { ffi::lua_sethook(self.state, Some(hook), ffi::LUA_MASKCOUNT, instructions as i32) };
    }
}

unsafe extern "C" fn allocate(shared: *mut c_void, block: *mut c_void, old: usize, new: usize) -> *mut c_void {
    // SAFETY: `Vm::new` gave this pointer.
    let heap = unsafe { &(*shared.cast::<Shared>()).heap };
    let used = (heap.used.get() - old).saturating_add(new);
    if new > old && used > heap.limit.get() && heap.may_refuse.get() {
        return std::ptr::null_mut();
    }
    heap.used.set(used);
    let layout = |size| Layout::from_size_align(size, align_of::<f64>()).expect("the limit bounds sizes");
    // SAFETY: Lua passes a block that came from here, with its size, or else null.
    let moved = unsafe {
        match (block.is_null(), new) {
            (true, 0) => return block,
            (false, 0) => {
                MiMalloc.dealloc(block.cast(), layout(old));
                return std::ptr::null_mut();
            }
            (true, _) => MiMalloc.alloc(layout(new)),
            (false, _) => MiMalloc.realloc(block.cast(), layout(old), new),
        }
    };
    if moved.is_null() {
        std::alloc::handle_alloc_error(layout(new));
    }
    moved.cast()
}
