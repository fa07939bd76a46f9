use std::{fs, path::Path};

/// Each may import only those after it. `app` is the crate of pages.
const ORDER: [&str; 24] = [
    "cli",
    "server",
    "upkeep",
    "routes",
    "metrics",
    "health",
    "web",
    "app",
    "api",
    "http",
    "support",
    "notifications",
    "auth",
    "mail",
    "services",
    "telemetry",
    "config",
    "policies",
    "limit",
    "overrides",
    "accounts",
    "error",
    "db",
    "urls",
];

fn source_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source_of(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

/// The first name of each path that follows `crate::`, alone or in braces.
fn imported(source: &str) -> Vec<&str> {
    let name = |path: &'_ str| path.trim().split([':', ',', ';', '}']).next().unwrap().len();
    let mut names = Vec::new();
    for path in source.split("crate::").skip(1) {
        let mut depth = 0;
        let mut starts = if path.starts_with('{') { Vec::new() } else { vec![path] };
        for (at, c) in path.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => starts.push(&path[at + 1..]),
                _ => {}
            }
        }
        names.extend(starts.into_iter().map(|start| &start.trim()[..name(start)]));
    }
    names.extend(source.contains("use app::").then_some("app"));
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn imports_run_one_way() {
    let rank = |name: &str| ORDER.iter().position(|known| *known == name).expect(name);
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        for name in imported(&source_of(&path)) {
            assert!(rank(name) >= rank(module), "{module} imports {name}");
        }
    }
}
