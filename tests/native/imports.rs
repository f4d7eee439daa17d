//! Which file of `src/` takes names from which. A name is followed through re-exports to the file that defines it.

use std::collections::{BTreeMap, BTreeSet};

/// A module's path below `crate`, or a path as it is written.
type Path = Vec<String>;

#[derive(Default)]
struct Module {
    /// Each name that a `use` brings in, and its path.
    imports: BTreeMap<String, Path>,
    /// The paths that the code needs. A `pub use` counts only if the file uses the name too.
    uses: Vec<Path>,
}

/// Words, `::` and single marks, without comments and unit tests.
fn tokens(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests").next().unwrap();
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut tokens: Vec<String> = Vec::new();
    for line in code.lines().filter(|line| !line.trim_start().starts_with("//")) {
        let mut previous = ' ';
        for character in line.chars() {
            if is_word(previous) && is_word(character) || previous == ':' && character == ':' {
                tokens.last_mut().unwrap().push(character);
            } else if !character.is_whitespace() {
                tokens.push(character.to_string());
            }
            previous = character;
        }
    }
    tokens
}

/// Reads a path, or a tree of them in braces, and returns the tokens after it.
fn read_paths<'a>(mut tokens: &'a [String], mut path: Path, paths: &mut Vec<Path>) -> &'a [String] {
    while tokens[0] != "{" {
        path.extend((tokens[0] != "self" || path.is_empty()).then(|| tokens[0].clone()));
        if tokens.get(1).is_none_or(|next| next != "::") {
            paths.push(path);
            return &tokens[1..];
        }
        tokens = &tokens[2..];
    }
    while tokens[0] != "}" && tokens[1] != "}" {
        tokens = read_paths(&tokens[1..], path.clone(), paths);
        tokens = &tokens[tokens.iter().position(|token| token == "," || token == "}").unwrap()..];
    }
    &tokens[1..]
}

fn read_module(source: &str) -> Module {
    let tokens = tokens(source);
    let mut module = Module::default();
    let mut at = 1;
    while at + 1 < tokens.len() {
        if tokens[at + 1] != "::" {
            at += 1;
            continue;
        }
        let is_import = tokens[at - 1] == "use";
        let is_public = is_import && at >= 2 && ["pub", ")"].contains(&&*tokens[at - 2]);
        let mut paths = Vec::new();
        at = tokens.len() - read_paths(&tokens[at..], Path::new(), &mut paths).len();
        for path in paths {
            let name = path.last().unwrap();
            if is_import {
                module.imports.insert(name.clone(), path.clone());
            }
            let mentions = tokens.windows(2).filter(|pair| pair[1] == *name && pair[0] != "mod").count();
            let own_mentions = path.iter().filter(|part| *part == name).count();
            if !is_public || mentions > own_mentions {
                module.uses.push(path);
            }
        }
    }
    module
}

/// The module that defines what `path` names in the module `from`; `None` if that is another crate.
fn resolve(modules: &BTreeMap<Path, Module>, from: &Path, path: &[String]) -> Option<Path> {
    let Some((first, rest)) = path.split_first() else { return Some(from.clone()) };
    let child = [from, std::slice::from_ref(first)].concat();
    let import = modules[from].imports.get(first).filter(|import| import[0] != *first);
    match (first.as_str(), import) {
        ("crate", _) => resolve(modules, &Path::new(), rest),
        ("super", _) => resolve(modules, &from[..from.len() - 1].to_vec(), rest),
        _ if modules.contains_key(&child) => resolve(modules, &child, rest),
        (_, Some(import)) => resolve(modules, from, &[import, rest].concat()),
        _ => Some(from.clone()),
    }
}

/// Each group of files that import each other, directly or by way of others. `sources` are by path below `src/`.
pub fn circles(sources: &[(String, String)]) -> BTreeSet<Vec<String>> {
    let module_path = |file: &str| {
        let parts = file.trim_end_matches(".rs").split('/').filter(|part| !["mod", "lib"].contains(part));
        parts.map(str::to_owned).collect::<Path>()
    };
    let modules: BTreeMap<Path, Module> =
        sources.iter().map(|(file, source)| (module_path(file), read_module(source))).collect();
    let imported = |from: &Path| -> BTreeSet<Path> {
        let targets = modules[from].uses.iter().filter_map(|path| resolve(&modules, from, path));
        // The root only lists modules, and stands for the macros' `$crate`.
        targets.filter(|target| target != from && !target.is_empty()).collect()
    };
    let edges: BTreeMap<&Path, BTreeSet<Path>> = modules.keys().map(|path| (path, imported(path))).collect();
    let reached = |start: &Path| {
        let mut reached = BTreeSet::new();
        let mut open: Vec<_> = edges[start].iter().collect();
        while let Some(next) = open.pop() {
            if reached.insert(next) {
                open.extend(&edges[next]);
            }
        }
        reached
    };
    let reach: BTreeMap<&Path, BTreeSet<&Path>> = modules.keys().map(|path| (path, reached(path))).collect();
    let circle = |start: &Path| -> Vec<String> {
        reach[start].iter().filter(|other| reach[**other].contains(start)).map(|path| path.join("/")).collect()
    };
    modules.keys().map(circle).filter(|circle| !circle.is_empty()).collect()
}
