//! FUNCTION: the libraries of functions, which are saved and replicated as data is.

use slotwise_formats::dump;
use slotwise_proto::commands::FunctionCommand;
use slotwise_proto::glob;
use slotwise_script::{Library, Policy};

use super::prelude::*;
use super::script::{kill, names_flush_mode};

pub fn handle(command: FunctionCommand, cx: &mut Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    use FunctionCommand::*;
    // What loaded where it was first sent must load here too.
    let memory_limit = (!cx.session.origin.is_journal()).then_some(cx.engine.settings.lua_memory_limit);
    let functions = &mut cx.engine.scripts.functions;
    match command {
        Help => return super::help::help(args, out),
        Kill => return kill(cx, out),
        List => return list(cx, args, out),
        Stats => stats(cx, out),
        Dump => out.bulk(dump::encode_libraries(&functions.sources())),
        Load => {
            if let Some(option) = args.from(2).rev().skip(1).rfind(|word| &*keyword(word) != b"REPLACE") {
                return Err(CommandError::quoting("ERR Unknown option given: ", option, ""));
            }
            let policy = if args.len() > 3 { Policy::Replace } else { Policy::Append };
            out.bulk(functions.load(args.at(args.len() - 1), policy, memory_limit)?);
        }
        Flush if args.len() > 3 => return Err(args.wrong_subcommand_arity()),
        Restore if args.len() > 4 => return Err(args.wrong_subcommand_arity()),
        Flush if !names_flush_mode(args) => return Err(CommandError::FunctionFlushMode),
        Flush => *functions = Default::default(),
        Delete => functions.delete(args.at(2)).then_some(()).ok_or(CommandError::NoLibrary)?,
        Restore => {
            let policy = match args.get(3).map(keyword).as_deref() {
                None | Some(b"APPEND") => Policy::Append,
                Some(b"REPLACE") => Policy::Replace,
                Some(b"FLUSH") => Policy::Flush,
                _ => return Err(CommandError::RestorePolicy),
            };
            let sources = dump::decode_libraries(args.at(2)).map_err(|error| match error {
                dump::Error::Footer => CommandError::LibraryFooter,
                dump::Error::Value(_) => CommandError::NotLibraries,
            })?;
            let libraries = sources.iter().map(|source| functions.compile(source, memory_limit));
            functions.install(libraries.collect::<Result<_, _>>()?, policy)?;
        }
    }
    if let Flush | Delete | Restore = command {
        out.ok();
    }
    if !matches!(command, Stats | Dump) {
        cx.engine.keyspace.count_change();
    }
    Ok(())
}

fn list(cx: &Context<'_>, args: Args<'_>, out: &mut Reply) -> Outcome {
    let (mut options, mut pattern, mut with_code) = (args.options(2), None, false);
    while let Some(option) = options.next_keyword() {
        match &*option {
            b"WITHCODE" if !with_code => with_code = true,
            b"LIBRARYNAME" if pattern.is_none() => {
                pattern = Some(options.value().map_err(|_| CommandError::NoLibraryName)?)
            }
            _ => return Err(CommandError::quoting("ERR Unknown argument ", options.last(), "")),
        }
    }
    let is_wanted =
        |library: &&Library| pattern.is_none_or(|it| glob::matches_ignore_case(it, library.name.as_bytes()));
    let libraries: Vec<_> = cx.engine.scripts.functions.libraries().filter(is_wanted).collect();
    out.array(libraries.len());
    libraries.into_iter().for_each(|library| describe(library, with_code, out));
    Ok(())
}

fn describe(library: &Library, with_code: bool, out: &mut Reply) {
    out.map(3 + usize::from(with_code));
    ["library_name", &library.name, "engine", "LUA", "functions"].into_iter().for_each(|text| out.bulk(text));
    out.array(library.functions.len());
    for function in &library.functions {
        out.map(3);
        ["name", &function.name, "description"].into_iter().for_each(|text| out.bulk(text));
        out.bulk_or_null(function.description.as_ref());
        out.bulk("flags");
        out.counted(Reply::set, |out| function.flags.unwrap_or_default().names().map(|name| out.simple(name)).count());
    }
    if with_code {
        out.bulk("library_code");
        out.bulk(&library.source);
    }
}

fn stats(cx: &Context<'_>, out: &mut Reply) {
    let scripts = &cx.engine.scripts;
    out.map(2);
    out.bulk("running_script");
    match &scripts.busy {
        None => out.null(),
        Some(busy) => {
            out.map(3);
            ["name", &busy.script.name, "command"].into_iter().for_each(|text| out.bulk(text));
            out.bulks(busy.request.args().from(0));
            out.bulk("duration_ms");
            out.integer(busy.started.elapsed().as_millis());
        }
    }
    out.bulk("engines");
    out.map(1);
    out.bulk("LUA");
    out.map(2);
    out.bulk("libraries_count");
    out.integer(scripts.functions.libraries().len());
    out.bulk("functions_count");
    out.integer(scripts.functions.function_count());
}
