//! Cargo refuses a cycle between crates. This refuses one between the top-level modules of a crate.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each top-level module, with the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_top_level_modules_import_each_other() {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let packages = [entries(&checkout), entries(&checkout.join("intutic-agent/crates"))].concat();
    let sources = packages.iter().map(|package| package.join("src")).filter(|own| own.is_dir());
    let mut modules = 0;
    for source in sources {
        let imports = imports_of(&source);
        modules += imports.values().filter(|named| !named.is_empty()).count();
        assert_eq!(in_cycles(imports), Imports::new(), "in {}", source.display());
    }
    assert!(modules > 100, "only {modules} modules were found to import another");
}

#[test]
fn a_cycle_is_found_through_a_group_and_a_re_export() {
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cycle");
    fs::create_dir_all(source.join("b")).unwrap();
    for (file, text) in [
        ("lib.rs", "pub use self::a::{Other, Thing};"),
        ("a.rs", "use crate::{\n    c::{d, Leaf},\n    b,\n};"),
        ("b/inner.rs", "fn make() -> crate::Thing {}"),
        ("c.rs", "/// See [`crate::a`].\n#[cfg(test)]\nmod tests {\n    use crate::a;\n}"),
        ("d.rs", "use crate::a::Thing;"),
    ] {
        fs::write(source.join(file), text).unwrap();
    }
    assert_eq!(Vec::from_iter(in_cycles(imports_of(&source)).into_keys()), ["a", "b"]);
}

/// Removes the modules at either end of the imports until only cycles are left.
fn in_cycles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.retain(|module, named| {
            named.retain(|other| before.contains_key(other));
            !named.is_empty() && before.values().any(|named| named.contains(module))
        });
        if imports == before {
            return imports;
        }
    }
}

fn imports_of(source: &Path) -> Imports {
    let stem = |path: &Path| path.file_stem().unwrap().to_str().unwrap().to_owned();
    let (roots, modules): (Vec<_>, Vec<_>) =
        entries(source).into_iter().partition(|path| matches!(&*stem(path), "lib" | "main"));
    let root = String::from_iter(roots.iter().map(|path| code(path)));
    // The module that each name of the crate's root stands for.
    let mut owners = BTreeMap::from_iter(modules.iter().map(|path| (stem(path), stem(path))));
    for statement in root.split("use ").skip(1).filter_map(|rest| rest.split(';').next()) {
        let path = statement.trim_start_matches("self::").trim_start_matches("crate::");
        let mut names = path.split(is_between_words);
        if let Some(module) = names.next().and_then(|first| owners.get(first)).cloned() {
            names.for_each(|name| _ = owners.entry(name.to_owned()).or_insert(module.clone()));
        }
    }
    owners.remove("");
    let imports = modules.iter().filter(|path| stem(path) != "bin").map(|path| {
        let (module, code) = (stem(path), code(path));
        let names = code.split("crate::").skip(1).flat_map(first_segments);
        let named = names.filter_map(|name| owners.get(name)).filter(|other| **other != module);
        (module.clone(), named.cloned().collect())
    });
    imports.collect()
}

/// The first name of the path at the start of `text`, or of each path in a group.
fn first_segments(text: &str) -> Vec<&str> {
    let (mut starts, mut depth) = (vec![0], 0);
    for (at, character) in text.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (..=0, _) => break,
            (1, '{' | ',') => starts.push(at + 1),
            _ => {}
        }
    }
    starts.iter().filter_map(|&at| text[at..].trim_start().split(is_between_words).next()).collect()
}

fn is_between_words(character: char) -> bool {
    !character.is_alphanumeric() && character != '_'
}

/// The Rust source in a file or below a folder, without its comments and unit tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return entries(path).iter().map(|entry| code(entry)).collect();
    }
    if path.ends_with("tests.rs") || path.extension() != Some("rs".as_ref()) {
        return String::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    product.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}
