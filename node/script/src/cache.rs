//! The scripts of EVAL and SCRIPT LOAD.

use std::cell::{Cell, LazyCell};
use std::rc::Rc;

use foldhash::HashMap;
use sha1::{Digest, Sha1};

use crate::bytecode::{self, Read};
use crate::functions::Loading;
use crate::lua::{Anchor, Lua, Name, Type, Vm};
use crate::{Error, Script, declared_flags, shebang};

/// How many scripts that came by EVAL alone are kept. Programs that write values into their scripts make no end of them.
const MOST_UNPINNED: usize = 500;

pub(crate) fn digest(text: &[u8]) -> String {
    hex::encode(Sha1::digest(text))
}

/// Gives the chunk on top of the stack the bare globals, if it can be trusted with them.
fn choose_globals(lua: Lua) -> Name {
    let (dump, bare) = (lua.dump(), lua.top() + 1);
    lua.push_named(Name::BareGlobals);
    let allows = |name: &[u8], read| {
        let kind = lua.get_field(bare, name);
        lua.pop(1);
        kind == Type::Function || (kind == Type::Table && read == Read::ForField) || matches!(name, b"KEYS" | b"ARGV")
    };
    if !bytecode::only_reads(&dump, &allows) {
        lua.pop(1);
        return Name::Globals;
    }
    lua.set_globals();
    Name::BareGlobals
}

struct Entry {
    script: Rc<Script>,
    source: Rc<[u8]>,
    last_use: Cell<u64>,
}

pub struct Cache {
    vm: LazyCell<Rc<Vm>>,
    by_digest: HashMap<Box<[u8]>, Rc<Entry>>,
    /// Spares EVAL the digest.
    by_source: HashMap<Rc<[u8]>, Rc<Entry>>,
    /// Those that SCRIPT LOAD has not named.
    unpinned: Vec<Rc<Entry>>,
    uses: Cell<u64>,
}

impl Default for Cache {
    fn default() -> Self {
        let (by_digest, by_source, unpinned, uses) = Default::default();
        Self { vm: LazyCell::new(Vm::new), by_digest, by_source, unpinned, uses }
    }
}

impl Cache {
    pub fn script_count(&self) -> usize {
        self.by_digest.len()
    }

    /// The scripts that SCRIPT LOAD has named.
    pub fn pinned_sources(&self) -> impl Iterator<Item = &[u8]> {
        let is_pinned = |entry: &&Rc<Entry>| !self.unpinned.iter().any(|other| Rc::ptr_eq(entry, other));
        self.by_digest.values().filter(is_pinned).map(|entry| &*entry.source)
    }

    /// The size of the interpreter's heap.
    pub fn used_memory(&self) -> usize {
        LazyCell::get(&self.vm).map_or(0, |vm| vm.used_memory())
    }

    /// Finds a script by its SHA-1, in either letter case.
    #[inline]
    pub fn get(&self, digest: &[u8]) -> Option<&Rc<Script>> {
        let entry = self.by_digest.get(digest).or_else(|| self.by_digest.get(&digest.to_ascii_lowercase()[..]))?;
        Some(self.note_use(entry))
    }

    /// Compiles a script, unless that has been done. With `pins`, it is kept until the cache is dropped.
    #[inline]
    pub fn load(&mut self, source: &[u8], pins: bool, memory_limit: usize) -> Result<Rc<Script>, Error> {
        let script = match self.by_source.get(source) {
            Some(entry) => Rc::clone(self.note_use(entry)),
            None => self.add(source, memory_limit)?,
        };
        if pins {
            self.unpinned.retain(|entry| !Rc::ptr_eq(&entry.script, &script));
        }
        if self.unpinned.len() > MOST_UNPINNED {
            let oldest = (0..self.unpinned.len()).min_by_key(|&at| self.unpinned[at].last_use.get());
            let entry = self.unpinned.swap_remove(oldest.unwrap_or_default());
            self.by_digest.remove(entry.script.name.as_bytes());
            self.by_source.remove(&entry.source);
        }
        Ok(script)
    }

    #[inline]
    fn note_use<'a>(&self, entry: &'a Entry) -> &'a Rc<Script> {
        self.uses.set(self.uses.get() + 1);
        entry.last_use.set(self.uses.get());
        &entry.script
    }

    fn add(&mut self, source: &[u8], memory_limit: usize) -> Result<Rc<Script>, Error> {
        let flags = declared_flags(source)?;
        let text = flags.and_then(|_| shebang::split(source)).map_or(source, |(_, text)| text);
        let (globals, code) = self.vm.enter(&mut Loading { deadline: None }, memory_limit, |lua| {
            let lead = b"ERR Error compiling script (new function): ";
            lua.compile(text, c"@user_script").map_err(|_| Error::join(&[lead, lua.bytes(-1).unwrap_or_default()]))?;
            Ok::<_, Error>((Some(choose_globals(lua)), Anchor::new(&self.vm, lua)))
        })?;
        let script =
            Rc::new(Script { name: digest(source), description: None, flags, is_function: false, globals, code });
        let entry = Rc::new(Entry { script, source: source.into(), last_use: Cell::default() });
        self.by_digest.insert(entry.script.name.as_bytes().into(), Rc::clone(&entry));
        self.by_source.insert(Rc::clone(&entry.source), Rc::clone(&entry));
        self.unpinned.push(Rc::clone(&entry));
        Ok(Rc::clone(self.note_use(&entry)))
    }
}
