//! Function libraries: loading their code, and finding what it registered.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use slotwise_proto::resp::{Args, Reply};

use crate::libraries::refuse;
use crate::lua::{Anchor, Lua, Name, Outcome, Results, Type, Vm};
use crate::script::describe_error;
use crate::{Error, Host, Script, ScriptFlags, shebang};

const LOAD_TIME: Duration = Duration::from_millis(500);

pub struct Library {
    pub name: String,
    pub source: Arc<[u8]>,
    pub functions: Vec<Rc<Script>>,
}

/// What becomes of the libraries that are there when others are loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    /// They stay, and one of the same name is an error.
    Append,
    /// Those of the same names go.
    Replace,
    /// All go.
    Flush,
}

pub struct Functions {
    vm: LazyCell<Rc<Vm>>,
    libraries: BTreeMap<String, Library>,
    /// By lower-case name, with the name of each one's library.
    functions: HashMap<Box<[u8]>, (Rc<Script>, String)>,
}

impl Default for Functions {
    fn default() -> Self {
        Self { vm: LazyCell::new(Vm::new), libraries: BTreeMap::new(), functions: HashMap::default() }
    }
}

fn folded(name: &str) -> Box<[u8]> {
    name.to_ascii_lowercase().into_bytes().into()
}

impl Functions {
    /// Loads libraries that have loaded before, and so are held to no limits.
    pub fn from_sources(sources: &[Arc<[u8]>]) -> Result<Self, Error> {
        let mut functions = Self::default();
        let libraries = sources.iter().map(|source| functions.compile(source, None)).collect::<Result<_, _>>()?;
        functions.install(libraries, Policy::Append).map(|()| functions)
    }

    pub fn libraries(&self) -> impl ExactSizeIterator<Item = &Library> {
        self.libraries.values()
    }

    pub fn sources(&self) -> Vec<Arc<[u8]>> {
        self.libraries().map(|library| Arc::clone(&library.source)).collect()
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    /// The size of the interpreter's heap.
    pub fn used_memory(&self) -> usize {
        LazyCell::get(&self.vm).map_or(0, |vm| vm.used_memory())
    }

    /// Finds a function by its name, in any letter case.
    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&Rc<Script>> {
        let found = self.functions.get(name).or_else(|| self.functions.get(&name.to_ascii_lowercase()[..]));
        found.map(|(script, _)| script)
    }

    /// Adds one library, and returns its name. See [`Functions::compile`] for the limit.
    pub fn load(&mut self, source: &[u8], policy: Policy, memory_limit: Option<usize>) -> Result<String, Error> {
        let (name, _) = shebang::library_name(source)?;
        if policy == Policy::Append && self.libraries.contains_key(&name) {
            return Err(format!("ERR Library '{name}' already exists").as_str().into());
        }
        self.install(vec![self.compile(source, memory_limit)?], policy).map(|()| name)
    }

    /// Runs a library's code, and changes nothing. Without a memory limit it has no time limit either.
    pub fn compile(&self, source: &[u8], memory_limit: Option<usize>) -> Result<Library, Error> {
        let (name, text) = shebang::library_name(source)?;
        let mut host = Loading { deadline: memory_limit.map(|_| Instant::now() + LOAD_TIME) };
        let functions = self.vm.enter(&mut host, memory_limit.unwrap_or(isize::MAX as usize / 2), |lua| {
            let lead = b"ERR Error compiling function: ";
            lua.compile(text, c"@user_function")
                .map_err(|_| Error::join(&[lead, lua.bytes(-1).unwrap_or_default()]))?;
            self.run_library(lua)
        })?;
        if functions.is_empty() {
            return Err("ERR No functions registered".into());
        }
        Ok(Library { name, source: source.into(), functions })
    }

    fn run_library(&self, lua: Lua) -> Result<Vec<Rc<Script>>, Error> {
        let show_globals = |globals| {
            lua.push_named(Name::GlobalsMetatable);
            lua.push_named(globals);
            lua.set_field("__index");
            lua.pop(1);
        };
        // Until the code has ended, its callbacks wait in a table beside the globals that it sees.
        let set_callbacks = || {
            lua.push_named(Name::GlobalsMetatable);
            lua.insert(-2);
            lua.set_field(CALLBACKS);
            lua.pop(1);
        };
        let registrations = &lua.shared().run.registrations;
        lua.push_table(0, 0);
        lua.insert(1);
        lua.push_copy(1);
        set_callbacks();
        registrations.replace(Some(Vec::new()));
        show_globals(Name::LoadingGlobals);
        let outcome = lua.call(0, Some(0), 0).map_err(|_| describe_error(lua));
        show_globals(Name::Globals);
        lua.push_nil();
        set_callbacks();
        let registered = registrations.take().unwrap_or_default();
        outcome.map_err(|error| Error::join(&[b"ERR Error registering functions: ", &error.0]))?;
        let script = |Registration { name, description, flags }| {
            lua.get_field(1, name.to_ascii_lowercase());
            let code = Anchor::new(&self.vm, lua);
            Rc::new(Script { name, description, flags: Some(flags), is_function: true, globals: None, code })
        };
        Ok(registered.into_iter().map(script).collect())
    }

    /// Adds all of `libraries`, or none.
    pub fn install(&mut self, libraries: Vec<Library>, policy: Policy) -> Result<(), Error> {
        let exists = |what, name| Err(format!("ERR {what} {name} already exists").as_str().into());
        let (mut names, mut functions) = (HashSet::default(), HashSet::default());
        for Library { name, .. } in &libraries {
            if !names.insert(name) || (policy == Policy::Append && self.libraries.contains_key(name)) {
                return exists("Library", name);
            }
        }
        let stays = |library| policy != Policy::Flush && !names.contains(library);
        for function in libraries.iter().flat_map(|library| &library.functions) {
            let name = folded(&function.name);
            if self.functions.get(&name).is_some_and(|(_, library)| stays(library)) || !functions.insert(name) {
                return exists("Function", &function.name);
            }
        }
        if policy == Policy::Flush {
            self.libraries.clear();
            self.functions.clear();
        }
        libraries.iter().for_each(|library| _ = self.delete(library.name.as_bytes()));
        for library in libraries {
            let entries = library.functions.iter().map(|it| (folded(&it.name), (Rc::clone(it), library.name.clone())));
            self.functions.extend(entries);
            self.libraries.insert(library.name.clone(), library);
        }
        Ok(())
    }

    /// Says whether there was such a library.
    pub fn delete(&mut self, name: &[u8]) -> bool {
        let Some(library) = str::from_utf8(name).ok().and_then(|name| self.libraries.remove(name)) else {
            return false;
        };
        library.functions.iter().for_each(|function| _ = self.functions.remove(&folded(&function.name)));
        true
    }
}

/// The host of code that is being loaded, whose globals offer no commands.
pub(crate) struct Loading {
    pub deadline: Option<Instant>,
}

impl Loading {
    const NO_COMMANDS: &str = "ERR Commands cannot run while a library is being loaded";
}

impl Host for Loading {
    fn call(&mut self, _: Args<'_>, out: &mut Reply) {
        out.error(Self::NO_COMMANDS);
    }

    fn permits(&mut self, _: Args<'_>) -> Result<bool, Error> {
        Err(Self::NO_COMMANDS.into())
    }

    fn poll(&mut self) -> Result<(), Error> {
        let is_late = self.deadline.is_some_and(|deadline| Instant::now() > deadline);
        if is_late { Err("ERR FUNCTION LOAD timeout".into()) } else { Ok(()) }
    }
}

const CALLBACKS: &str = "callbacks";

pub struct Registration {
    name: String,
    description: Option<Vec<u8>>,
    flags: ScriptFlags,
}

/// `redis.register_function`.
pub(crate) fn register(lua: Lua) -> Results {
    let mut registrations = lua.shared().run.registrations.borrow_mut();
    let Some(registrations) = &mut *registrations else {
        return Err(refuse(lua, "ERR redis.register_function can only be called on FUNCTION LOAD command"));
    };
    let complain = |about: &str| Err(refuse(lua, format!("ERR {about}")));
    let (description, flags) = match (lua.top(), lua.type_of(1), lua.type_of(2)) {
        (1, Type::Table, _) => unpack_named_arguments(lua)?,
        (1, ..) => {
            return complain(
                "calling redis.register_function with a single argument is only applicable to Lua table \
                 (representing named arguments).",
            );
        }
        (2, Type::String | Type::Number, Type::Function) => Default::default(),
        (2, Type::String | Type::Number, _) => {
            return complain("second argument to redis.register_function must be a function");
        }
        (2, ..) => return complain("first argument to redis.register_function must be a string"),
        _ => return complain("wrong number of arguments to redis.register_function"),
    };
    let callback = lua.top();
    let name = shebang::checked_name(lua.bytes(-2).unwrap_or_default()).map_err(|error| refuse(lua, error.0))?;
    lua.push_named(Name::GlobalsMetatable);
    lua.get_field(callback + 1, CALLBACKS);
    if lua.get_field(callback + 2, name.to_ascii_lowercase()) != Type::Nil {
        return complain("Function already exists in the library");
    }
    lua.pop(1);
    lua.push_copy(callback);
    lua.set_field(&name.to_ascii_lowercase());
    registrations.push(Registration { name, description, flags });
    Ok(0)
}

/// Pushes the name and the callback, and returns the description and the flags.
fn unpack_named_arguments(lua: Lua) -> Outcome<(Option<Vec<u8>>, ScriptFlags)> {
    const NAME: i32 = 2;
    const CALLBACK: i32 = 3;
    let (mut description, mut flags) = (None, ScriptFlags::empty());
    let must_be =
        |name, what| Err(refuse(lua, format!("ERR {name} argument given to redis.register_function must be {what}")));
    lua.set_top(CALLBACK);
    lua.for_each_pair(1, |key, value| {
        let label = if lua.type_of(key) == Type::String { lua.bytes(key) } else { None };
        match (&label.unwrap_or_default().to_ascii_lowercase()[..], lua.type_of(value)) {
            (b"function_name", Type::String | Type::Number) => lua.replace(NAME),
            (b"callback", Type::Function) => lua.replace(CALLBACK),
            (b"description", Type::String | Type::Number) => description = lua.bytes(value).map(<[u8]>::to_vec),
            (b"flags", Type::Table) => flags = read_flags(lua, value)?,
            (b"function_name", _) => return must_be("function_name", "a string"),
            (b"callback", _) => return must_be("callback", "a function"),
            (b"description", _) => return must_be("description", "a string"),
            (b"flags", _) => {
                let line = "ERR flags argument to redis.register_function must be a table representing function flags";
                return Err(refuse(lua, line));
            }
            _ => return Err(refuse(lua, "ERR unknown argument given to redis.register_function")),
        }
        Ok(())
    })?;
    match [(NAME, "function name"), (CALLBACK, "callback")].into_iter().find(|&(at, _)| lua.type_of(at) == Type::Nil) {
        Some((_, missing)) => Err(refuse(lua, format!("ERR redis.register_function must get a {missing} argument"))),
        None => Ok((description, flags)),
    }
}

fn read_flags(lua: Lua, table: i32) -> Outcome<ScriptFlags> {
    let mut flags = ScriptFlags::empty();
    lua.for_each_pair(table, |_, name| {
        flags |= lua.bytes(name).and_then(ScriptFlags::named).ok_or_else(|| refuse(lua, "ERR unknown flag given"))?;
        Ok(())
    })?;
    Ok(flags)
}
