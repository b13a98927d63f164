//! The node's modules, read from its source: who imports whom, and who may verify.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module's path from the crate's root, such as `["api", "grpc"]`.
type Module = Vec<String>;

/// Each file's code, without its comments and its tests.
fn sources() -> BTreeMap<Module, String> {
    fn read(folder: &Path, module: &[String], found: &mut BTreeMap<Module, String>) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap();
            let own = if ["mod", "lib"].contains(&name) { module.to_vec() } else { [module, &[name.into()]].concat() };
            if ["tests", "testing"].contains(&name) {
                continue;
            } else if path.is_dir() {
                read(&path, &own, found);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = fs::read_to_string(&path).unwrap();
                let lines = text.lines().take_while(|line| *line != "mod tests {");
                found.insert(
                    own,
                    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"),
                );
            }
        }
    }
    let mut found = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut found);
    found
}

/// The words that follow each `prefix`: one, or all within its braces.
fn words_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let is_break = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let words = |rest: &'a str| match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(is_break).collect(),
        None => vec![rest.split(is_break).next().unwrap()],
    };
    code.split(prefix).skip(1).flat_map(words).filter(|word| !word.is_empty()).collect()
}

/// For each top-level module, the others that it names. What the crate's root exports is the runtime's.
fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let (sources, mut imports) = (sources(), BTreeMap::<_, BTreeSet<_>>::new());
    let exported = words_after(&sources[&Module::new()], "pub use runtime::");
    for (module, code) in sources.iter().filter(|(module, _)| !module.is_empty()) {
        let from_root = ["crate::".into(), "super::".repeat(module.len())].map(|prefix| words_after(code, &prefix));
        let rooms = from_root.concat().into_iter().map(|word| if exported.contains(&word) { "runtime" } else { word });
        let others = rooms.filter(|room| *room != module[0] && sources.contains_key(&vec![room.to_string()]));
        imports.entry(module[0].clone()).or_default().extend(others.map(String::from));
    }
    imports
}

/// The modules that are in a circle, or import one that is.
fn in_circles(mut imports: BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    while let Some(leaf) = imports.keys().find(|room| imports[*room].iter().all(|other| !imports.contains_key(other))) {
        imports.remove(&leaf.clone());
    }
    imports.into_keys().collect()
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut imports = imports();
    assert_eq!(in_circles(imports.clone()), [""; 0], "{imports:#?}");

    imports.get_mut("ingress").unwrap().insert("api".into());
    assert!(in_circles(imports).contains(&"handle".into()), "a planted circle is found");
}

#[test]
fn nothing_imports_the_runtime_and_the_apis_know_only_the_handle() {
    let imports = imports();
    assert!(imports.values().all(|imported| !imported.contains("runtime")), "{imports:#?}");
    assert!(imports["api"].contains("handle"));
    assert!(["replica", "ingress", "mempool", "consensus"].iter().all(|room| !imports["api"].contains(*room)));
}

#[test]
fn only_the_ingress_makes_verified_transactions_and_deliveries() {
    let verifies = |code: &str| code.contains(".verify_transaction(") || code.contains(".verify_delivery(");
    let makers: BTreeSet<_> =
        sources().into_iter().filter(|(_, code)| verifies(code)).map(|(module, _)| module[0].clone()).collect();
    assert_eq!(makers, ["ingress".into()].into());
}
