//! Rules about the source itself.

use crate::imports::circles;
use crate::support::ROOT;
use samebit::ErrorCode;
use std::path::{Path, PathBuf};

/// A module may import only from rows above its own.
const LAYERS: &[&[&str]] = &[
    &["error", "platform"],
    &["exact", "reserve"],
    &["quant"],
    &["format"],
    &["plan", "vocabulary"],
    &["models", "backend"],
    &["text", "sample", "check", "api"],
    &["request", "store", "schedule"],
    &["agree", "load"],
    &["engine"],
    &["web", "native"],
    &["cli"],
    &["lib", "main"],
];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

#[test]
fn modules_import_only_from_the_layers_above() {
    let (root, layer) = (Path::new(ROOT).join("src"), |name: &str| LAYERS.iter().position(|row| row.contains(&name)));
    for path in sources(&root) {
        let (text, inside) = (std::fs::read_to_string(&path).unwrap(), path.strip_prefix(&root).unwrap());
        let module = Path::new(inside.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap();
        let own = layer(module).unwrap_or_else(|| panic!("{module} has no layer"));
        for rest in text.split("crate::").skip(1) {
            let used = rest.split(|character: char| !character.is_alphanumeric()).next().unwrap();
            let is_error_type = ["Error", "Result"].contains(&used);
            assert!(
                used == module || is_error_type || layer(used).is_some_and(|other| other < own),
                "{inside:?} uses {used}"
            );
        }
        for (name, home) in [("wgpu", "backend/gpu"), ("wasm_bindgen", "web"), ("js_sys", "web"), ("web_sys", "web")] {
            assert!(!text.contains(&format!("{name}::")) || inside.starts_with(home), "{inside:?} names {name}");
        }
    }
}

/// Each file's path below `src/`, and its text.
fn files() -> Vec<(String, String)> {
    let root = Path::new(ROOT).join("src");
    let name = |path: &Path| path.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/");
    sources(&root).iter().map(|path| (name(path), std::fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut files = files();
    assert_eq!(circles(&files), [].into());

    // A name counts for the file that defines it, though it is taken from the folder's mod.rs.
    let (_, cache) = files.iter_mut().find(|(name, _)| name == "plan/cache.rs").unwrap();
    cache.insert_str(0, "//! One more import.\npub const A: u8 = 0;\nuse super::{Plan, Value};\n");
    assert_eq!(circles(&files), [vec!["plan/cache".to_owned(), "plan/program".to_owned()]].into());
}

#[test]
fn the_containers_name_no_architecture() {
    for (name, text) in files().into_iter().filter(|(name, _)| name.starts_with("format/")) {
        for model in samebit::models::MODELS {
            let family = model.names()[0].trim_end_matches(char::is_numeric);
            assert!(!text.to_lowercase().contains(family), "{name} names {family}");
        }
    }
}

#[test]
fn every_error_code_is_in_the_types_and_the_manual() {
    let read = |path| std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    let (types, manual) = (read("pkg/src/error.ts"), read("docs/errors.md"));
    for code in ErrorCode::ALL {
        assert!(types.contains(&format!("| \"{}\"", code.name())), "{code:?}");
        assert!(manual.contains(&format!("| `{}` | {} |", code.name(), code.http_status())), "{code:?}");
    }
}
