//! Rules about the source itself.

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

#[test]
fn every_error_code_is_in_the_types_and_the_manual() {
    let read = |path| std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    let (types, manual) = (read("pkg/src/error.ts"), read("docs/errors.md"));
    for code in ErrorCode::ALL {
        assert!(types.contains(&format!("| \"{}\"", code.name())), "{code:?}");
        assert!(manual.contains(&format!("| `{}` | {} |", code.name(), code.http_status())), "{code:?}");
    }
}
