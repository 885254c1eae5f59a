//! Finds out from a compiled chunk how it uses its globals.
//!
//! The stand-ins that make globals and libraries read-only triple the cost of each lookup. A chunk that can be shown
//! neither to assign a global nor to get hold of a library needs none.

const HEADER_BYTES: usize = 12;
const GET_GLOBAL: u32 = 5;
const GET_TABLE: u32 = 6;
const SET_GLOBAL: u32 = 7;

/// How a global is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Read {
    /// As in `math.floor`: a field takes the value's place at once, and no code can see it meanwhile.
    ForField,
    Whole,
}

/// Whether a chunk, as `lua_dump` gives it, assigns no global and reads only those that `allows`.
pub fn only_reads(dump: &[u8], allows: &impl Fn(&[u8], Read) -> bool) -> bool {
    dump.get(HEADER_BYTES..).and_then(|rest| Reader(rest).check_function(allows)).is_some()
}

#[derive(Clone, Copy)]
struct Instruction(u32);

impl Instruction {
    fn operation(self) -> u32 {
        self.0 & 0x3f
    }

    fn target(self) -> u32 {
        self.0 >> 6 & 0xff
    }

    fn constant(self) -> usize {
        self.0 as usize >> 14
    }

    /// Whether it replaces the table in `register` with one of its fields.
    fn takes_field_of(self, register: u32) -> bool {
        let (table, key) = (self.0 >> 23, self.0 >> 14 & 0x1ff);
        self.operation() == GET_TABLE && self.target() == register && table == register && key != register
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn integer(&mut self) -> Option<usize> {
        Some(u32::from_ne_bytes(self.take(4)?.try_into().ok()?) as usize)
    }

    fn words(&mut self) -> Option<&'a [[u8; 4]]> {
        self.integer().and_then(|count| self.take(4 * count)).map(|bytes| bytes.as_chunks().0)
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let len = usize::from_ne_bytes(self.take(size_of::<usize>())?.try_into().ok()?);
        Some(self.take(len)?.strip_suffix(b"\0").unwrap_or_default())
    }

    /// Any but a string counts as an empty one.
    fn constant(&mut self) -> Option<&'a [u8]> {
        let len = match self.take(1)?[0].into() {
            mlua_sys::LUA_TSTRING => return self.string(),
            mlua_sys::LUA_TNUMBER => size_of::<f64>(),
            mlua_sys::LUA_TBOOLEAN => 1,
            _ => 0,
        };
        self.take(len).map(|_| &[][..])
    }

    /// `None` if this function, or one within it, does not pass.
    fn check_function(&mut self, allows: &impl Fn(&[u8], Read) -> bool) -> Option<()> {
        const LINES_AND_SIZES: usize = 12;
        self.string()?;
        self.take(LINES_AND_SIZES)?;
        let code = self.words()?;
        let constants = (0..self.integer()?).map(|_| self.constant()).collect::<Option<Vec<_>>>()?;
        (0..self.integer()?).try_for_each(|_| self.check_function(allows))?;
        let _lines = self.words()?;
        let mut new_locals = vec![0i32; code.len() + 1];
        for _ in 0..self.integer()? {
            self.string()?;
            *new_locals.get_mut(self.integer()?)? += 1;
            *new_locals.get_mut(self.integer()?)? -= 1;
        }
        (0..self.integer()?).try_for_each(|_| self.string().map(|_upvalue| ()))?;

        let mut locals = new_locals[0];
        for (pair, new_locals) in code.array_windows().zip(&new_locals[1..]) {
            let [this, next] = pair.map(|word| Instruction(u32::from_ne_bytes(word)));
            // Locals take the lowest registers. A closure could read one, if an error came between the two.
            locals += new_locals;
            let is_unseen = next.takes_field_of(this.target()) && this.target() as i32 >= locals;
            let read = if is_unseen { Read::ForField } else { Read::Whole };
            match this.operation() {
                SET_GLOBAL => return None,
                GET_GLOBAL if !allows(constants.get(this.constant())?, read) => return None,
                _ => {}
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::functions::Loading;
    use crate::lua::Vm;

    fn only_takes_fields(source: &str) -> bool {
        Vm::new().enter(&mut Loading { deadline: None }, usize::MAX, |lua| {
            assert!(lua.compile(source.as_bytes(), c"test").is_ok(), "{source}");
            only_reads(&lua.dump(), &|name, read| (name, read) == (b"lib", Read::ForField))
        })
    }

    #[test]
    fn a_chunk_passes_only_if_it_cannot_hold_the_library() {
        for source in ["return 1.5, true", "local f = lib.f return function(...) return f(lib.g.h, ...) end"] {
            assert!(only_takes_fields(source), "{source}");
        }
        for body in [
            "x = 1",
            "lib.f = 1",
            "return other.f",
            "return lib",
            "return lib:f()",
            "return lib[lib]",
            "local t = {} return t[lib]",
            "return (lib or 1).f",
            "local t = lib t = t.f",
            "local t local function peek() return t end t = lib t = t.f",
        ] {
            assert!(!only_takes_fields(body), "{body}");
            assert!(!only_takes_fields(&format!("return function() return function() {body} end end")), "{body}");
        }
    }
}
