//! Each module imports only from the layers that `docs/architecture.md` lists before its own.

use std::fs;
use std::path::{Path, PathBuf};

/// `ffi` comes last, and may use them all.
const LAYERS: [&str; 14] = [
    "error",
    "units",
    "place",
    "stats",
    "config",
    "table",
    "atomic_file",
    "heap",
    "plan",
    "trace",
    "sys",
    "system",
    "pool",
    "runtime",
];

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

/// What follows each `crate::` outside comments, as far as it is one word. A group is an empty one.
fn imports(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let paths = code.flat_map(|line| line.split("crate::").skip(1));
    paths.filter_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_').next())
}

#[test]
fn imports_follow_the_layers() {
    for (index, layer) in LAYERS.iter().enumerate() {
        // The command line compiles this file too, and has the errors at its root.
        let may_use_the_root = *layer == "atomic_file";
        for file in sources(Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer)) {
            let text = fs::read_to_string(&file).unwrap();
            for name in imports(&text) {
                let is_earlier = LAYERS[..=index].contains(&name);
                let is_root = may_use_the_root && !LAYERS.contains(&name);
                assert!(is_earlier || is_root, "{} uses crate::{name}", file.display());
            }
        }
    }
}
